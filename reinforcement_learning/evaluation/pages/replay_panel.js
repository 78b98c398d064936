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
const heading = (text) => element("h2", "", text);

// It acts when pressed. During play the panel is replaced before a click could end. A click without detail is a key's.
function link(text, follow) {
  const act = () => { follow(); redraw(); };
  return Object.assign(element("button", "link", text), { onpointerdown: act, onclick: (event) => event.detail || act() });
}

function timetable(train) {
  const actual = (step, due, lateFrom = due) => {
    if (step === undefined) return "–";
    return due !== null && step > lateFrom ? element("span", "bad", `${step} (+${step - due})`) : `${step}`;
  };
  const stops = train.stops.map((stop, number) => {
    const halt = stop.haltedAt.length ? visitOfStop(train, stop) : undefined;
    const passing = train.visits.find(({ node }) => stop.nodes.includes(node));
    let outcome = element("span", "bad", passing ? `missed at ${passing.enter}` : "missed");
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

const MOST_EARLIER_DECISIONS = 30, ANSWERS_SHOWN = 3;
const isChance = data.ratingKind === "probability";
const ratingText = (rating) => rating === null ? "masked" : !data.ratingKind ? "" : isChance ? `${Math.round(100 * rating)}%` : rating.toFixed(2);
const ANSWERS = {
  best: "Take the best branch", other: "Take the other branch", keep: "Keep its path", claim: "Claim a cheaper path",
  in_turn: "Book in turn", first: "Book first", early: "Book early", late: "Book late", last: "Book last",
};
const MANNERS = { considerate: ", sparing others", yielding: ", yielding to others" };

function inWords(action) {
  const [, name, manner] = data.actions[action].match(/^(.*?)(?:_(considerate|yielding))?$/);
  return (ANSWERS[name] ?? name[0].toUpperCase() + name.slice(1).replaceAll("_", " ")) + (MANNERS[manner] ?? "");
}

// The chosen answer, and then the other legal ones by rating. Its height is fixed, so that nothing below moves.
let isUnfolded = false;
function latestDecision(train, step) {
  const last = decisionsUntil(train, step).at(-1);
  if (!last) return train.decisions.length ? [Object.assign(element("div", "", heading("No decision yet")), { id: "decision" })] : [];
  const actions = [...last.ratings.keys()].filter((action) => action !== last.choice), rating = (action) => last.ratings[action];
  const legal = [last.choice, ...actions.filter((action) => rating(action) !== null).sort((one, other) => rating(other) - rating(one))];
  const rows = (shown) => element("table", "", ...shown.map((action) => {
    const isAbsent = action === 1 && last.branches[0] >= 0 && last.branches[1] < 0;
    return row(action === last.choice ? "chosen" : "soft", inWords(action), isAbsent ? "no such track" : ratingText(rating(action)));
  }));
  const folded = [...legal.slice(ANSWERS_SHOWN), ...actions.filter((action) => rating(action) === null)];
  const more = element("details", "", element("summary", "", `${folded.length} more. Masked means not allowed here.`), rows(folded));
  more.open = isUnfolded;
  more.ontoggle = () => isUnfolded = more.open;
  const title = !data.ratingKind ? "Decision" : `Action ${isChance ? "probabilities" : "values"}`;
  return [Object.assign(element("div", "", heading(`${title} at step ${last.step}`), rows(legal.slice(0, ANSWERS_SHOWN)), folded.length ? more : ""), { id: "decision" })];
}

function earlierDecisions(train, step) {
  const earlier = decisionsUntil(train, step).reverse().slice(1);
  const rows = earlier.slice(0, MOST_EARLIER_DECISIONS).map(({ step, choice, ratings }) =>
    row("", link(`step ${step}`, () => seek(step)), inWords(choice), ratingText(ratings[choice])));
  return rows.length ? [heading(`Earlier decisions (${earlier.length})`), Object.assign(element("table", "", ...rows), { id: "earlier" })] : [];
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
    return byId("train").replaceChildren(element("div", "soft", "Click a train on the map, or one in the list."));
  }
  const train = data.trains[view.selected], look = lookOf(train, step), index = visitAt(train, step);
  const where = index < 0 ? "" : ` at ${cellName(train.route[index])}${outlook(train, index, step)}`;
  const penalties = train.penalties.map(([paid, kind, amount]) => row("", kind, `step ${paid}`, element("span", "bad", amount)));
  byId("train").replaceChildren(
    Object.assign(element("div", "", dot(look), look, where), { id: "where" }),
    element("div", "soft", `Speed ${+train.speed.toFixed(2)}. In the end: ${data.fates[train.fate] ?? "arrived"}.`),
    Object.assign(element("div", "", ...why(view.selected, step)), { id: "why" }),
    ...latestDecision(train, step),
    heading("Timetable"), timetable(train),
    heading("Penalties"), penalties.length ? element("table", "", ...penalties) : element("div", "soft", "None"),
    ...earlierDecisions(train, step));
}

function showCounts(step) {
  const counts = Object.fromEntries(data.looks.map((look) => [look, 0]));
  for (const train of data.trains) counts[lookOf(train, step)] += 1;
  byId("counts").replaceChildren(...data.looks.map((look) => element("span", "", dot(look), `${counts[look]} ${look}`)));
}
