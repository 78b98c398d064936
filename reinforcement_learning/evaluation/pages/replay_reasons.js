// Why a train stands or was lost, in words, and the step at which that shows.
const trainLink = (handle) => link(`train ${handle}`, () => showOnMap(handle));
const listed = (items) => items.flatMap((item, index) => [!index ? "" : index + 1 < items.length ? ", " : " and ", item]);
const stepsFor = (train, cells) => Math.ceil(cells / train.speed - 1e-9);

// Who waits for whom, from this train on. It ends in a circle, or at a train that waits for nobody.
function queueOf(handle, step) {
  const chain = [handle];
  for (let next; (next = waitOf(data.trains[chain.at(-1)], step)?.blockers[0]) !== undefined; chain.push(next)) {
    if (chain.includes(next)) return { chain, circle: chain.slice(chain.indexOf(next)) };
  }
  return { chain, circle: [] };
}

// The first step at which it is in or behind a circle, or a deadlock, that none of them ever leaves.
function jamStep(handle) {
  const lastMove = (other) => data.trains[other].visits.at(-1).enter;
  const isForGood = (other, step) => ["jammed", "deadlocked"].includes(data.trains[other].fate) && lastMove(other) <= step;
  for (let step = lastMove(handle); step < data.lastStep; step++) {
    const { chain, circle } = queueOf(handle, step);
    const isShut = circle.length || lookOf(data.trains[chain.at(-1)], step) === "deadlocked";
    if (isShut && chain.every((other) => isForGood(other, step))) return step;
  }
  return data.lastStep;
}

// The step that shows the reason of a lost train's fate.
function fateStep(handle) {
  const train = data.trains[handle], lastSpell = train.lostPaths.at(-1);
  if (train.fate === "jammed") return jamStep(handle);
  if (train.fate === "deadlocked") {  // It may still be rolling to the end of its cell.
    const since = train.looks[0].at(-1);
    return [since, ...train.waits[0]].find((step) => step >= since && waitOf(train, step)?.blockers.length) ?? since;
  }
  if (train.fate === "impossible") return train.departs;
  if (train.fate === "under_way") return data.lastStep;
  return lastSpell?.until === null ? Math.max(lastSpell.since, train.departs + 2) : train.keptHome ?? data.lastStep;
}

function noChance(train) {
  if (train.cells === null) return ["It could not have arrived, because no track leads to its target."];
  const broke = train.looks[1].includes(data.looks.indexOf("broken")) ? ", it breaks down," : "";
  return [`It could not have arrived. It may depart at step ${train.departs}${broke} and needs ${stepsFor(train, train.cells)} steps. The limit is ${data.stepLimit}.`];
}

function outOfTime(train) {
  const steps = Object.fromEntries(data.looks.map((look) => [look, 0])), [starts, looks] = train.looks, departed = train.visits[0].enter;
  looks.forEach((look, index) => steps[data.looks[look]] += Math.max((starts[index + 1] ?? data.lastStep) - Math.max(starts[index], departed), 0));
  return [`Time ran out. It departed at step ${departed}, and could have at ${train.departs + 1}. Since then it has waited for ${steps.held} steps, and been broken for ${steps.broken}.`];
}

function noPath({ since, claimant, bookers }) {
  const cause = claimant !== null ? ["A claim by ", trainLink(claimant), " took it."]
    : bookers.length ? ["The bookings of ", ...listed(bookers.map(trainLink)), " are in its way."]
    : ["Any path would cost more than staying at home."];
  return [`It has had no path since step ${since}. `, ...cause];
}

function atStop(train, step) {
  const node = train.visits[visitAt(train, step)]?.node;
  const served = train.stops.findIndex((stop) => stop.haltedAt.includes(node) && step < stop.leaves);
  if (served >= 0 && lookOf(train, step) === "held") {
    return [`It halts at its stop ${served + 1}, which it may leave at step ${train.stops[served].leaves}.`];
  }
  const missed = train.stops.findIndex((stop) => !stop.haltedAt.length && stop.nodes.includes(node));
  return missed < 0 ? null : [`It passes its stop ${missed + 1} without a halt, and so misses it.`];
}

function waiting(handle, step) {
  const train = data.trains[handle], wait = waitOf(train, step), isAtHome = visitAt(train, step) < 0;
  if (!wait) return lookOf(train, step) === "deadlocked" ? ["It is deadlocked, and will never leave this cell."] : [];
  const others = listed(wait.blockers.map((other) => element("span", "", trainLink(other), ` (${lookOf(data.trains[other], step)})`)));
  const forbidden = "Its way is masked: the control forbids the move, as it could end in a jam";
  const kind = lookOf(train, step) === "deadlocked" ? "deadlocked" : data.booksPaths && (isAtHome || wait.reason === "chose") ? "booked" : wait.reason;
  const [alone, because] = {
    deadlocked: ["It is deadlocked, and can never move again", "It is deadlocked, and can never get past "],
    booked: ["There is no room for it yet. It waits for the time that it has booked", "There is no room for it yet. It has booked the track after "],
    chose: ["It chose to wait, with no train in sight", "It chose to wait. Ahead is "],
    masked: [forbidden, `${forbidden} with `],
    blocked: ["It was blocked by a train that has since left", "It is blocked by "],
  }[kind];
  return [...(others.length ? [because, ...others] : [alone]), ".", ...(kind === "deadlocked" ? [] : headOfQueue(handle, step))];
}

function headOfQueue(handle, step) {
  const { chain, circle } = queueOf(handle, step), head = chain.at(-1);
  if (circle.length) {
    return [` It is ${circle.includes(handle) ? "in" : "behind"} a circle of ${circle.length} trains that wait for each other: `, ...listed(circle.map(trainLink)), "."];
  }
  if (chain.length > 1 && lookOf(data.trains[head], step) === "deadlocked") return [" It is behind the deadlock of ", trainLink(head), "."];
  return chain.length > 2 ? [" The head of the queue is ", trainLink(head), "."] : [];
}

// Each train that it names is a link, so that a jam can be followed to its head.
function why(handle, step) {
  const train = data.trains[handle], spell = train.lostPaths.find(({ since, until }) => since <= step && step < (until ?? Infinity));
  if (train.fate === "impossible" && (visitAt(train, step) < 0 || step === train.departs || step === data.lastStep)) return noChance(train);
  if (train.fate === "under_way" && step === data.lastStep) return outOfTime(train);
  if (spell) return noPath(spell);
  const isStuck = ["jammed", "deadlocked"].includes(train.fate) && step >= train.visits.at(-1).enter;
  return (!isStuck && atStop(train, step)) || waiting(handle, step);
}
