// The time–distance diagram: the selected train's route upwards, time to the right.
const MARGIN = { left: 58, right: 18, top: 30, bottom: 24 };
let diagram = null;

// A level piece of line for as long as the train stood, and not for the time that it needs to cross a cell.
function pointsOf(train, visit, index) {
  return [[visit.enter, index], [Math.max(visit.enter, visit.leave - Math.ceil(1 / train.speed - 1e-6)), index]];
}

// Each stretch that another train runs along the route, as [step, index on the route] points.
function meetings(train, from, until) {
  const indexOf = new Map(train.route.map((node, index) => [nodes[node].resource, index])), runs = [];
  data.trains.forEach((other, handle) => {
    let run = null;
    for (const visit of other === train ? [] : other.visits) {
      const index = indexOf.get(nodes[visit.node].resource);
      if (index === undefined || visit.leave < from || visit.enter > until) { run = null; continue; }
      if (!run || Math.abs(index - run.points.at(-1)[1]) > 1) runs.push(run = { handle, points: [] });
      run.points.push(...pointsOf(other, visit, index));
    }
  });
  return runs.filter((run) => run.points.length > 2 || run.points[1][0] > run.points[0][0] + 4);
}

function prepareDiagram(train) {
  const start = Math.min(train.departs, train.visits[0]?.enter ?? Infinity);
  const end = Math.min(Math.max(train.arrival ?? Infinity, train.due ?? 0), data.lastStep);
  const from = Math.max(Math.min(start, end) - 10, data.firstStep), until = end + 10;
  diagram = { from, until, runs: meetings(train, from, until) };
}

const isOncoming = ({ points }) => points.at(-1)[1] < points[0][1];
const colourOf = (run) => isOncoming(run) ? "#d9772b" : colours.soft;

// The other train's line that the pointer is on, if any.
function runNear(left, top) {
  let nearest = null, least = 6;
  for (const run of diagram.x ? diagram.runs : []) {
    const points = run.points.map(([step, index]) => [diagram.x(step) - left, diagram.y(index) - top]);
    points.slice(1).forEach(([x, y], index) => {
      const [dx, dy] = [points[index][0] - x, points[index][1] - y];
      const share = Math.min(Math.max(-(x * dx + y * dy) / (dx * dx + dy * dy || 1), 0), 1);
      const distance = Math.hypot(x + share * dx, y + share * dy);
      if (distance < least) [nearest, least] = [run, distance];
    });
  }
  return nearest;
}

function hover(event) {
  const run = diagram.hovered = event && runNear(event.offsetX, event.offsetY), tooltip = byId("tooltip");
  tooltip.hidden = !run;
  if (!run) return;
  tooltip.textContent = `Train ${run.handle}, ${isOncoming(run) ? "oncoming" : "same way"}`;
  const left = Math.min(event.offsetX + 10, byId("diagram").clientWidth - tooltip.offsetWidth);
  Object.assign(tooltip.style, { left: `${left}px`, top: `${Math.max(event.offsetY - 24, 0)}px` });
}

function diagramTime(event) {
  const box = byId("diagram").getBoundingClientRect();
  const share = (event.clientX - box.left - MARGIN.left) / (box.width - MARGIN.left - MARGIN.right);
  return Math.round(diagram.from + share * (diagram.until - diagram.from));
}

// Hundreds of lines are too many to draw in every frame, so only the cursor is.
function drawDiagram() {
  const canvas = byId("diagram"), size = `${canvas.clientWidth} ${canvas.clientHeight} ${devicePixelRatio}`;
  if (diagram.size !== size) {
    drawLines();
    diagram.picture = Object.assign(document.createElement("canvas"), { width: canvas.width, height: canvas.height });
    diagram.picture.getContext("2d").drawImage(canvas, 0, 0);
    diagram.size = size;
  }
  const { context, width, height } = freshContext(canvas);
  context.drawImage(diagram.picture, 0, 0, width, height);
  if (diagram.hovered) {
    context.beginPath();
    for (const [step, index] of diagram.hovered.points) context.lineTo(diagram.x(step), diagram.y(index));
    Object.assign(context, { strokeStyle: colourOf(diagram.hovered), lineWidth: 3 });
    context.stroke();
  }
  const share = (view.time - diagram.from) / (diagram.until - diagram.from);
  if (share < 0 || share > 1) return;
  context.fillStyle = colours.ink;
  context.fillRect(MARGIN.left + share * (width - MARGIN.left - MARGIN.right), MARGIN.top, 1, height - MARGIN.top - MARGIN.bottom);
}

function drawLines() {
  const train = data.trains[view.selected], { from, until, runs } = diagram, top = Math.max(train.route.length - 1, 1);
  const { context, width, height } = freshContext(byId("diagram"));
  const x = (step) => MARGIN.left + (step - from) / (until - from) * (width - MARGIN.left - MARGIN.right);
  const y = (index) => height - MARGIN.bottom - index / top * (height - MARGIN.top - MARGIN.bottom);
  const line = (points, colour, thickness) => {
    context.beginPath();
    for (const [step, index] of points) context.lineTo(x(step), y(index));
    Object.assign(context, { strokeStyle: colour, lineWidth: thickness });
    context.stroke();
  };
  // A label that would overprint an earlier one is left out.
  diagram.labels = [];
  const label = (text, anchor, baseline, colour, textAlign) => {
    const length = context.measureText(text).width, left = anchor - length * { left: 0, center: 0.5, right: 1 }[textAlign];
    if (diagram.labels.some((other) => left < other.right + 3 && other.left < left + length + 3 && Math.abs(other.baseline - baseline) < 11)) return 0;
    diagram.labels.push({ left, right: left + length, baseline });
    Object.assign(context, { fillStyle: colour, strokeStyle: "white", lineWidth: 3, lineJoin: "round", textAlign });
    context.strokeText(text, anchor, baseline);
    context.fillText(text, anchor, baseline);
    return length;
  };

  const spacing = [5, 10, 20, 50, 100, 200, 500, 1000].find((steps) => x(from + steps) - x(from) > 60) ?? 5000;
  for (let step = Math.ceil(from / spacing) * spacing; step <= until; step += spacing) {
    line([[step, 0], [step, top]], colours.line, 1);
    label(step, x(step), height - 8, colours.soft, "center");
  }
  const stops = train.stops.map((stop, number) =>
    [`stop ${number + 1}`, train.route.findIndex((node) => stop.nodes.includes(node)), stop.due]);
  for (const [name, index, due] of [["origin", 0, null], ["target", top, train.due], ...stops]) {
    if (index < 0) continue;
    line([[from, index], [until, index]], colours.line, 1);
    label(name, MARGIN.left - 8, y(index) + 4, colours.soft, "right");
    if (due !== null && due <= until) label("▼", x(due), y(index) - 1, colours.ink, "center");
  }
  let left = MARGIN.left;
  const legend = [[`— train ${view.selected}`, colours.accent], ["— same way", colours.soft], ["— oncoming", "#d9772b"], ["▼ due", colours.ink]];
  for (const [text, colour] of legend) left += 16 + label(text, left, 14, colour, "left");

  context.beginPath();
  context.rect(MARGIN.left, MARGIN.top - 4, width - MARGIN.left - MARGIN.right, height - MARGIN.top - MARGIN.bottom + 8);
  context.clip();
  Object.assign(diagram, { x, y, top });
  for (const run of runs) line(run.points, `${colourOf(run)}aa`, 1.2);
  for (const run of [...runs].sort((one, other) => other.points.length - one.points.length)) {
    const [step, index] = run.points.find(([step]) => x(step) > MARGIN.left + 24) ?? [Infinity, 0];
    if (step <= until) label(run.handle, x(step) - 3, Math.min(Math.max(y(index) + 3, MARGIN.top + 6), y(0)), colourOf(run), "right");
  }
  const own = train.visits.flatMap((visit, index) => pointsOf(train, visit, index));
  line(train.arrival === undefined ? own : [...own, [train.arrival, top]], colours.accent, 2.5);
}
