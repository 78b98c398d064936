// The recording, and what is being looked at.
const byId = (id) => document.getElementById(id);
const bytes = Uint8Array.from(atob(byId("data").textContent), (letter) => letter.charCodeAt(0));
const data = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
const view = { time: data.firstStep, selected: null, playing: false, x: 0, y: 0, scale: 1, isFitted: true };

const pageStyle = getComputedStyle(document.body);
const colours = Object.fromEntries(
  [...data.looks, "accent", "ink", "soft", "line"].map((name) => [name, pageStyle.getPropertyValue(`--${name}`)]),
);
const nodes = data.nodes.map(([row, column, heading, resource]) => ({ row, column, heading, resource }));
const cellName = (node) => `(${nodes[node].row}, ${nodes[node].column})`;

// The index of the last of `count` rising steps that is not after `time`, or -1.
function latest(count, stepAt, time) {
  let low = 0, high = count;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (stepAt(middle) <= time) low = middle + 1; else high = middle;
  }
  return low - 1;
}

for (const train of data.trains) {
  const [steps, places] = train.moves;
  train.visits = places
    .map((node, index) => ({ node, enter: steps[index], leave: steps[index + 1] ?? data.lastStep + 1 }))
    .filter((visit) => visit.node >= 0);
  train.route = [...train.visits.map((visit) => visit.node), ...train.rest];
  train.decisions = train.decisions.map(([step, choice, ratings, branches]) => ({ step, choice, ratings, branches }));
  train.penalty = train.penalties.reduce((sum, [, , amount]) => sum + amount, 0);
  train.arrival = train.looks[0][train.looks[1].indexOf(data.looks.indexOf("arrived"))];
}

function lookOf(train, time) {
  const [steps, looks] = train.looks;
  return data.looks[looks[latest(steps.length, (index) => steps[index], time)]];
}

// Why it stands and which trains are in its way, or null if it is not waiting.
function waitOf(train, time) {
  const [steps, waits] = train.waits, [reason, mask, ...blockers] = waits[latest(steps.length, (index) => steps[index], time)];
  return reason < 0 ? null : { reason: data.reasons[reason], mask: data.masks[mask], blockers: [...new Set(blockers)].filter((handle) => handle >= 0) };
}

const decisionsUntil = (train, time) =>
  train.decisions.slice(0, latest(train.decisions.length, (index) => train.decisions[index].step, time) + 1);

// The index of the visit that the train is on, or -1 off the map.
function visitAt(train, time) {
  const index = latest(train.visits.length, (at) => train.visits[at].enter, time);
  return index >= 0 && time < train.visits[index].leave ? index : -1;
}

// A canvas's context, cleared, in CSS pixels.
function freshContext(canvas) {
  const { clientWidth: width, clientHeight: height } = canvas, ratio = devicePixelRatio;
  [canvas.width, canvas.height] = [width * ratio, height * ratio];
  const context = canvas.getContext("2d");
  context.scale(ratio, ratio);
  context.lineCap = context.lineJoin = "round";
  context.font = "11px system-ui, sans-serif";
  return { context, width, height };
}

const cellsApart = (one, other) => Math.abs(nodes[one].row - nodes[other].row) + Math.abs(nodes[one].column - nodes[other].column);

// The visit at which a stop was served, or else passed, or else at which the train came nearest to it.
function visitOfStop(train, stop) {
  const halts = train.visits.filter(({ node }) => stop.haltedAt.includes(node));
  const distance = ({ node }) => Math.min(...stop.nodes.map((platform) => cellsApart(node, platform) + (node !== platform) / 2));
  return halts.sort((one, other) => (other.leave - other.enter) - (one.leave - one.enter))[0]
    ?? [...train.visits].sort((one, other) => distance(one) - distance(other))[0];
}
