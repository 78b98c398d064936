// The lists beside the map. What costs most comes first.
function lostTrain(train, handle) {
  const look = data.looks[train.looks[1].at(-1)];
  return { get step() { return fateStep(handle); }, handle, look, text: data.fates[train.fate], cost: train.penalty };
}

// Those that it passed, or that it arrived without. Each opens there.
function missedStops(train, handle) {
  return train.stops.flatMap((stop, index) => {
    const visit = visitOfStop(train, stop), step = stop.nodes.includes(visit?.node) || train.arrival ? visit?.enter : undefined;
    return stop.haltedAt.length || step === undefined ? [] : [{ step, handle, look: "moving", text: `missed stop ${index + 1}` }];
  });
}

// The penalties for stops are paid at the end, and open at the first stop that has earned one.
function stepOfPenalty(train, paid, kind) {
  const steps = train.stops.map((stop) => {
    const { enter, leave } = visitOfStop(train, stop), isServed = stop.haltedAt.length > 0;
    return { "missed a stop": !isServed && enter, "reached a stop late": isServed && enter > (stop.due ?? Infinity) && enter, "left a stop early": isServed && leave < stop.leaves && leave - 1 }[kind];
  });
  return steps.find(Boolean) ?? paid - 1;
}

function breakdowns(train, handle) {
  const [steps, looks] = train.looks;
  return steps.flatMap((step, index) => data.looks[looks[index]] !== "broken" ? [] : [{
    step, handle, look: "broken", isOnMap: visitAt(train, step) >= 0,
    text: `broken at step ${step}, for ${(steps[index + 1] ?? data.lastStep + 1) - step}`,
  }]);
}

function listEvents(onChoose) {
  const buttons = (events) => events.map((event) => Object.assign(
    element("button", "", dot(event.look), `Train ${event.handle} ${event.text}`, event.cost ? element("span", "bad", +event.cost.toFixed(1)) : ""),
    { onclick: () => onChoose(event), value: event.handle }));
  const byCost = (one, other) => one.cost - other.cost;
  const lost = data.trains.map(lostTrain).filter(({ text }) => text).sort(byCost);
  const charged = data.trains.flatMap((train, handle) => train.fate !== "arrived" ? [] : train.penalties.map(([step, kind, cost]) =>
    ({ step: stepOfPenalty(train, step, kind), handle, look: "arrived", text: kind, cost }))).sort(byCost);
  const broken = data.trains.flatMap(breakdowns).sort((one, other) => one.step - other.step);
  const offMap = broken.filter(({ isOnMap }) => !isOnMap);

  const lists = {
    lost: ["Lost trains", lost], charged: ["Penalties of trains that arrived", charged],
    missed: ["Missed stops", data.trains.flatMap(missedStops)], broken: ["Breakdowns on the map", broken.filter(({ isOnMap }) => isOnMap)],
  };
  for (const [id, [title, events]] of Object.entries(lists)) {
    if (events.length) byId("events").append(heading(`${title} (${events.length})`), Object.assign(element("div", "", ...buttons(events)), { id }));
  }
  if (!byId("events").children.length) byId("events").append(element("div", "soft", "Every train arrived without a penalty."));
  if (offMap.length) byId("events").append(element("details", "", element("summary", "", `Breakdowns off the map (${offMap.length})`), ...buttons(offMap)));
}
