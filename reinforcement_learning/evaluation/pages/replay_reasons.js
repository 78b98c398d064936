// Why a train stands or was lost, in words, and the step at which that shows.
const trainLink = (handle) => link(`train ${handle}`, () => showOnMap(handle));
const stepLink = (step, handle = view.selected) => link(`step ${step}`, () => { seek(step); showOnMap(handle); });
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

// Against a train that departs at once, and takes the shortest path at its full speed.
function outOfTime(train) {
  const pace = 1 / train.speed, departed = train.visits[0].enter, [starts, looks] = train.looks;
  const brokenBetween = (begin, end) => looks.reduce((sum, look, index) =>
    sum + (data.looks[look] === "broken") * Math.max(Math.min(starts[index + 1] ?? data.lastStep, end) - Math.max(starts[index], begin), 0), 0);
  const broken = (begin, end) => brokenBetween(begin, end) ? `, ${brokenBetween(begin, end)} of them broken down` : "";
  const losses = [[departed - train.departs - 1, train.departs + 1, `at home${broken(train.departs, departed)}`]];
  train.visits.forEach(({ node, enter, leave }, index) => {
    const end = Math.min(leave, data.lastStep), longer = (train.cellsLeft[index + 1] ?? 0) + 1 - train.cellsLeft[index];
    losses.push([Math.floor(end - enter - pace), Math.min(enter + Math.ceil(pace), end), `standing at ${cellName(node)}${broken(enter, end)}`]);
    if (index + 1 < train.visits.length) losses.push([Math.floor(longer * pace), leave - 1, `by a longer way from ${cellName(node)}`]);
  });
  const [steps, step, where] = losses.reduce((most, loss) => loss[0] > most[0] ? loss : most);
  return [`Time ran out. It departed at step ${departed}.`, ...(steps > 0 ? [` It lost most, ${steps} steps, ${where}: see `, stepLink(step), "."] : [])];
}

// Its cause is that of the step at which it lost its path, and may be long gone.
function noPath({ since, claimant, bookers }) {
  const atThatStep = (handle, step = since) => link(`train ${handle}`, () => { seek(step); showOnMap(handle); });
  const claimed = () => decisionsUntil(data.trains[claimant], since).findLast(({ choice }) => data.actions[choice] === "claim")?.step;
  const cause = claimant !== null ? ["A claim by ", atThatStep(claimant, claimed()), " took it then."]
    : bookers.length ? ["The bookings of ", ...listed(bookers.map((handle) => atThatStep(handle))), " were in its way then."]
    : ["Any path would have cost more than staying at home."];
  return [`It has had no path since step ${since}. `, ...cause];
}

function atStop(train, step) {
  const visit = train.visits[visitAt(train, step)], index = train.stops.findIndex((stop) => visit && visitOfStop(train, stop) === visit);
  if (index < 0) return null;
  const stop = train.stops[index], name = `its stop ${index + 1}`;
  if (!stop.haltedAt.length) return [stop.nodes.includes(visit.node) ? `It passes ${name} without a halt, and so misses it.` : `It comes no nearer to ${name} than this, and so misses it.`];
  if (lookOf(train, step) !== "held") return null;
  if (step < stop.leaves) return [`It halts at ${name}, which it may leave at step ${stop.leaves}.`];
  return waitOf(train, step)?.reason === "chose" ? [`It halts at ${name}.`] : null;
}

function brokenDown(train, step) {
  const [steps, looks] = train.looks, end = steps[latest(steps.length, (index) => steps[index], step) + 1];
  return data.looks[looks[latest(steps.length, (index) => steps[index], step)]] === "broken" ? [`It is broken down${end ? ` until step ${end}` : ""}.`] : null;
}

// A wait is that of the step before, and a decision is for the coming one.
function goesOn(train, step) {
  const last = decisionsUntil(train, step).at(-1);
  return last?.step === step && !data.booksPaths && !/^(hold|stop|do_nothing|nothing)/.test(data.actions[last.choice]);
}

function waiting(handle, step) {
  const train = data.trains[handle], wait = waitOf(train, step), isAtHome = visitAt(train, step) < 0;
  if (!wait) return lookOf(train, step) === "deadlocked" ? ["It is deadlocked, and will never leave this cell."] : [];
  const others = listed(wait.blockers.map((other) => element("span", "", trainLink(other), ` (${lookOf(data.trains[other], step)})`)));
  const forbidden = wait.mask === "--mask" ? "Its way is masked by your --mask" : `Its way is masked${wait.mask ? ` by ${wait.mask}` : ""}, as the move could end in a jam`;
  const place = (other) => other.visits[visitAt(other, step)]?.node, blocker = data.trains[wait.blockers[0]];
  const isNext = blocker && place(blocker) !== undefined && cellsApart(place(blocker), place(train) ?? train.start) <= 1;
  let kind = wait.reason === "blocked" && !isNext ? "held" : wait.reason;
  if (data.booksPaths && kind !== "blocked") kind = "booked";
  if (kind === "chose" && goesOn(train, step)) return ["It has waited, and now chooses to go on."];
  if (lookOf(train, step) === "deadlocked") kind = "deadlocked";
  const [alone, because] = {
    deadlocked: ["It is deadlocked, and can never move again", "It is deadlocked, and can never get past "],
    booked: ["There is no room for it yet. It waits for the time that it has booked", "There is no room for it yet. Its next cell is booked first for "],
    chose: ["It chose to wait, with no train in sight", "It chose to wait. Ahead is "],
    masked: [forbidden, `${forbidden}. Ahead is `],
    held: ["It was blocked by a train that has since left", "It was blocked in the step before. Further along its way is "],
    blocked: ["", "It is blocked by "],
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
  const broken = brokenDown(train, step);
  if (broken) return isStuck ? [...broken, ...headOfQueue(handle, step)] : broken;
  return (!isStuck && atStop(train, step)) || waiting(handle, step);
}
