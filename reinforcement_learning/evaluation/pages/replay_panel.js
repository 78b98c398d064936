// The selected train, and the counts above the map. Everything goes in as text nodes.
function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function dot(look) {
  const made = element("span", "dot");
  made.style.background = colours[look];
  return made;
}

const row = (className, ...cells) => element("tr", className, ...cells.map((cell) => element("td", "", cell)));
const link = (text, onClick) => Object.assign(element("button", "link", text), { onclick: () => { onClick(); redraw(); } });
const heading = (text) => element("h2", "", text);

function timetable(train) {
  const actual = (step, due, lateFrom = due) => {
    if (step === undefined) return "–";
    return due !== null && step > lateFrom ? element("span", "bad", `${step} (+${step - due})`) : `${step}`;
  };
  const stops = train.stops.map((stop, number) => {
    const halts = train.visits.filter(({ node }) => stop.haltedAt.includes(node));
    const halt = halts.sort((one, other) => (other.leave - other.enter) - (one.leave - one.enter))[0];
    const passing = train.visits.find(({ node }) => stop.nodes.includes(node));
    let outcome = element("span", "bad", passing ? `missed, passed ${passing.enter}` : "missed");
    if (halt) {
      const left = halt.leave > data.lastStep ? "" : halt.leave < stop.leaves ? element("span", "bad", halt.leave) : halt.leave;
      outcome = element("span", "", "served ", actual(halt.enter, stop.due), "–", left);
    }
    const node = (halt ?? passing)?.node ?? stop.nodes[0];
    return row("", `Stop ${number + 1}`, node === undefined ? "–" : cellName(node), `${stop.due ?? ""}–${stop.leaves}`, outcome);
  });
  return element("table", "",
    element("tr", "", ...["", "Cell", "Planned", "Actual"].map((name) => element("th", "", name))),
    row("", "Origin", cellName(train.start), `from ${train.departs}`, actual(train.visits[0]?.enter, null)),
    ...stops,
    row("", "Target", train.targets.length ? cellName(train.targets[0]) : "–", `by ${train.due ?? "any"}`, actual(train.arrival, train.due)));
}

const MOST_EARLIER_DECISIONS = 30;
const isChance = data.ratingKind === "probability";
const ratingText = (rating) => rating === null ? "masked" : !data.ratingKind ? "" : isChance ? `${Math.round(100 * rating)}%` : rating.toFixed(2);

function decisions(train, step) {
  const [last, ...earlier] = decisionsUntil(train, step).reverse();
  if (!last) return [];
  const legal = last.ratings.filter((rating) => rating !== null);
  const [low, high] = isChance ? [0, 1] : [Math.min(...legal) - 0.05, Math.max(...legal)];
  const rows = last.ratings.map((rating, action) => {
    const meter = element("div", "meter");
    meter.style.width = `${rating === null || !data.ratingKind ? 0 : 140 * (rating - low) / (high - low)}px`;
    const isAbsent = rating === null && action === 1 && last.branches[0] >= 0 && last.branches[1] < 0;
    return row(action === last.choice ? "chosen" : "soft", data.actions[action], meter, isAbsent ? "no such track" : ratingText(rating));
  });
  const title = !data.ratingKind ? "Decision" : `Action ${isChance ? "probabilities" : "values"}`;
  const history = earlier.slice(0, MOST_EARLIER_DECISIONS).map(({ step, choice, ratings }) =>
    row("", link(`step ${step}`, () => seek(step)), data.actions[choice], ratingText(ratings[choice])));
  return [heading(`${title} at step ${last.step}`), element("table", "", ...rows),
    ...(history.length ? [heading(`Earlier decisions (${earlier.length})`), Object.assign(element("table", "", ...history), { id: "earlier" })] : [])];
}

// What holds the train, with a link to each train in its way, so that a jam can be followed to its head.
function why(handle, step) {
  const wait = waitOf(data.trains[handle], step);
  if (!wait) return [];
  const links = wait.blockers.flatMap((other, index) => [
    index ? " and " : "", link(`train ${other}`, () => showOnMap(other)), ` (${lookOf(data.trains[other], step)})`]);
  const [alone, because] = {
    chose: ["It chose to wait, with no train in sight", "It chose to wait. Ahead is "],
    masked: ["Its way is masked", "Its way is masked, for "],
    blocked: ["It was blocked by a train that has since left", "It is blocked by "],
  }[wait.reason];
  return [Object.assign(element("div", "", ...(links.length ? [because, ...links] : [alone]), ".", ...headOfQueue(handle, step)), { id: "why" })];
}

function headOfQueue(handle, step) {
  const chain = [handle];
  for (let next; (next = waitOf(data.trains[chain.at(-1)], step)?.blockers[0]) !== undefined; chain.push(next)) {
    if (chain.includes(next)) return [` This leads to a circle of ${chain.length - chain.indexOf(next)} trains that wait for each other.`];
  }
  return chain.length > 2 ? [" The head of the queue is ", link(`train ${chain.at(-1)}`, () => showOnMap(chain.at(-1))), "."] : [];
}

// Only what is certain: the train may be about to leave its cell, and may take the shortest path.
function outlook(train, index, step) {
  const cells = train.cellsLeft[index];
  if (cells === null) return ", with no way to its target";
  const late = step + Math.floor((cells - 1) / train.speed + 1e-9) + 1 - train.due;
  return `, ${cells} cell${cells === 1 ? "" : "s"} from its target${train.due !== null && late > 0 ? `, and at least ${late} late` : ""}`;
}

function showTrain(step) {
  if (view.selected === null) {
    return byId("train").replaceChildren(element("div", "soft", "Click a train on the map, or one below."));
  }
  const train = data.trains[view.selected], look = lookOf(train, step), index = visitAt(train, step);
  const where = index < 0 ? "" : ` at ${cellName(train.route[index])}${outlook(train, index, step)}`;
  const penalties = train.penalties.map(([paid, kind, amount]) => row("", kind, `step ${paid}`, element("span", "bad", amount)));
  byId("train").replaceChildren(
    element("div", "", dot(look), look, where),
    element("div", "soft", `Top speed ${+train.speed.toFixed(2)}. In the end: ${train.fate ?? "arrived"}.`),
    ...why(view.selected, step),
    heading("Timetable"), timetable(train),
    heading("Penalties"), penalties.length ? element("table", "", ...penalties) : element("div", "soft", "None"),
    ...decisions(train, step));
}

function showCounts(step) {
  const counts = Object.fromEntries(data.looks.map((look) => [look, 0]));
  for (const train of data.trains) counts[lookOf(train, step)] += 1;
  byId("counts").replaceChildren(...data.looks.map((look) => element("span", "", dot(look), `${counts[look]} ${look}`)));
}
