// The text around the map. Everything goes in as text nodes.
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
const heading = (text) => element("h2", "", text);

function timetable(train) {
  const actual = (step, due, lateFrom = due) => {
    if (step === undefined) return "–";
    return due !== null && step > lateFrom ? element("span", "bad", `${step} (+${step - due})`) : `${step}`;
  };
  const stops = train.stops.map((stop, number) => {
    const visit = train.visits.find(({ node }) => stop.nodes.includes(node));
    return row("", `Stop ${number + 1}`, stop.nodes.length ? cellName(visit?.node ?? stop.nodes[0]) : "–",
               `${stop.due ?? ""}–${stop.leaves}`, actual(visit?.enter, stop.due));
  });
  return element("table", "",
    element("tr", "", ...["", "Cell", "Planned", "Actual"].map((name) => element("th", "", name))),
    row("", "Origin", cellName(train.start), `from ${train.departs}`, actual(train.visits[0]?.enter, null)),
    ...stops,
    row("", "Target", train.targets.length ? cellName(train.targets[0]) : "–", `by ${train.due ?? "any"}`, actual(train.arrival, train.due)));
}

function lastDecision(train, step) {
  const decision = train.decisions[latest(train.decisions.length, (index) => train.decisions[index][0], step)];
  if (!decision) return [];
  const [decided, choice, ...ratings] = decision, legal = ratings.filter((rating) => rating !== null);
  const isChance = data.ratingKind === "probability";
  const [low, high] = isChance ? [0, 1] : [Math.min(...legal) - 0.05, Math.max(...legal)];
  const rows = ratings.map((rating, action) => {
    const meter = element("div", "meter");
    meter.style.width = `${rating === null ? 0 : 140 * (rating - low) / (high - low)}px`;
    const text = rating === null ? "masked" : isChance ? `${Math.round(100 * rating)}%` : rating.toFixed(2);
    return row(action === choice ? "chosen" : "soft", data.actions[action], meter, text);
  });
  return [heading(`Action ${isChance ? "probabilities" : "values"} at step ${decided}`), element("table", "", ...rows)];
}

function showTrain(step) {
  if (view.selected === null) {
    return byId("train").replaceChildren(element("div", "soft", "Click a train on the map, or an event below."));
  }
  const train = data.trains[view.selected], look = lookOf(train, step), index = visitAt(train, step);
  let where = "";
  if (index >= 0) {
    const delay = Math.ceil(step + (train.route.length - 1 - index) / train.speed) - train.due;
    const outlook = train.due === null ? "" : delay > 0 ? `, at least ${delay} steps late` : `, ${-delay} steps to spare`;
    where = ` at ${cellName(train.route[index])}${outlook}`;
  }
  const penalties = train.penalties.map(([paid, kind, amount]) => row("", kind, `step ${paid}`, element("span", "bad", amount)));
  byId("train").replaceChildren(
    element("div", "", dot(look), look, where),
    element("div", "soft", `Top speed ${+train.speed.toFixed(2)}, route of ${train.route.length} cells`),
    heading("Timetable"), timetable(train),
    ...lastDecision(train, step),
    heading("Penalties"), penalties.length ? element("table", "", ...penalties) : element("div", "soft", "None"));
}

function showCounts(step) {
  const counts = Object.fromEntries(data.looks.map((look) => [look, 0]));
  for (const train of data.trains) counts[lookOf(train, step)] += 1;
  byId("counts").replaceChildren(...data.looks.map((look) => element("span", "", dot(look), `${counts[look]} ${look}`)));
}

function listEvents(onChoose) {
  const events = [];
  data.trains.forEach(({ looks: [steps, looks] }, handle) => looks.forEach((number, index) => {
    const look = data.looks[number], step = steps[index], duration = (steps[index + 1] ?? data.lastStep + 1) - step;
    if (look === "broken") events.push({ step, handle, look, text: `broken for ${duration}` });
    if (look === "deadlocked") events.push({ step, handle, look, text: "deadlocked" });
    if (look === "held" && index === looks.length - 1 && duration > 60) events.push({ step, handle, look, text: "held to the end" });
  }));
  const list = byId("events");
  for (const event of events.sort((one, other) => one.step - other.step)) {
    const button = element("button", "", dot(event.look), element("span", "soft", `${event.step} `), `Train ${event.handle} ${event.text}`);
    button.onclick = () => onChoose(event);
    list.append(button);
  }
  if (!events.length) list.append(element("div", "soft", "No malfunction and no deadlock."));
}
