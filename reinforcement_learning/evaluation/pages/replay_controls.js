// Mouse, keys, and the passing of time.
const SPEEDS = [2, 5, 15, 50, 150];
let shown = null, lastFrame = null, frameIsDue = false;

function draw(now) {
  frameIsDue = false;
  if (view.playing) {
    view.time = Math.min(view.time + (now - (lastFrame ?? now)) / 1000 * byId("speed").value, data.lastStep);
    view.playing = view.time < data.lastStep;
    redraw();
  }
  lastFrame = view.playing ? now : null;
  const step = Math.floor(view.time);
  drawMap();
  if (view.selected !== null) drawDiagram();
  byId("play").textContent = view.playing ? "Pause" : "Play";
  if (shown === `${step} ${view.selected}`) return;
  shown = `${step} ${view.selected}`;
  byId("scrub").value = step;
  byId("clock").textContent = `step ${step} of ${data.lastStep}`;
  showCounts(step);
  showTrain(step);
}

function redraw() {
  if (!frameIsDue) requestAnimationFrame(draw);
  frameIsDue = true;
}

function seek(time) {
  view.time = Math.min(Math.max(time, data.firstStep), data.lastStep);
}

function select(handle) {
  view.selected = handle;
  byId("pick").value = handle ?? "";
  byId("refusal").textContent = "";
  byId("diagram").hidden = handle === null;
  byId("diagram-hint").hidden = handle !== null;
  byId("tooltip").hidden = true;
  for (const entry of document.querySelectorAll("#events button")) entry.classList.toggle("selected", +entry.value === handle);
  if (handle !== null) prepareDiagram(data.trains[handle]);
}

function findSelected() {
  if (view.selected === null) return;
  const train = data.trains[view.selected], start = nodes[train.start];
  [view.x, view.y] = poseOf(train, view.time) ?? [start.column + 0.5, start.row + 0.5];
  view.isFitted = false;
}

// The map stays as it is while the train is in view.
function showOnMap(handle) {
  select(handle);
  const pose = poseOf(data.trains[handle], view.time), { clientWidth, clientHeight } = byId("map");
  const isInView = pose && Math.abs(pose[0] - view.x) * view.scale < clientWidth / 2 - 8 && Math.abs(pose[1] - view.y) * view.scale < clientHeight / 2 - 8;
  if (!isInView && !view.isFitted) findSelected();
}

function pick({ target }) {
  const isKnown = /^\d+$/.test(target.value) && +target.value < data.trains.length;
  if (isKnown) return showOnMap(+target.value);
  if (target.value === "" && !target.validity.badInput) return select(null);
  byId("refusal").textContent = `No such train. Choose 0 to ${data.trains.length - 1}.`;
  target.value = view.selected ?? "";
}

function togglePlay() {
  if (view.time >= data.lastStep) seek(0);
  view.playing = !view.playing;
  view.time = Math.floor(view.time);
}

function zoom(factor, [x, y] = [view.x, view.y]) {
  const scale = Math.min(Math.max(view.scale * factor, 0.5), 120), kept = view.scale / scale;
  [view.x, view.y, view.scale] = [x + (view.x - x) * kept, y + (view.y - y) * kept, scale];
  view.isFitted = false;
}

function pan(right, down) {
  [view.x, view.y] = [view.x + right / view.scale, view.y + down / view.scale];
  view.isFitted = false;
}

const changeSpeed = (by) => byId("speed").selectedIndex = Math.min(Math.max(byId("speed").selectedIndex + by, 0), SPEEDS.length - 1);
const cycle = (by) => select(((view.selected ?? (by > 0 ? -1 : 0)) + by + data.trains.length) % data.trains.length);
const KEYS = {
  " ": togglePlay,
  arrowright: (event) => seek(Math.floor(view.time) + (event.shiftKey ? 10 : 1)),
  arrowleft: (event) => seek(Math.floor(view.time) - (event.shiftKey ? 10 : 1)),
  arrowup: () => changeSpeed(1), arrowdown: () => changeSpeed(-1),
  home: () => seek(0), end: () => seek(Infinity),
  "+": () => zoom(1.3), "=": () => zoom(1.3), "-": () => zoom(1 / 1.3), 0: fitMap,
  w: () => pan(0, -60), a: () => pan(-60, 0), s: () => pan(0, 60), d: () => pan(60, 0),
  n: () => cycle(1), p: () => cycle(-1), f: findSelected, escape: () => select(null),
};

function on(target, name, handler) {
  target.addEventListener(name, (event) => { handler(event); redraw(); }, { passive: false });
}

on(window, "keydown", (event) => {
  const action = KEYS[event.key.toLowerCase()];
  if (!action || event.target === byId("pick") || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  action(event);
});
let dragged = 0;
on(byId("map"), "pointerdown", (event) => { dragged = 0; event.target.setPointerCapture(event.pointerId); });
on(byId("map"), "pointermove", (event) => {
  if (!event.buttons) return;
  dragged += Math.hypot(event.movementX, event.movementY);
  if (dragged >= 4) pan(-event.movementX, -event.movementY);
});
on(byId("map"), "click", (event) => dragged < 4 && select(trainNear(mapPoint(event))));
on(byId("map"), "wheel", (event) => { event.preventDefault(); zoom(Math.exp(-event.deltaY / 500), mapPoint(event)); });
for (const name of ["pointerdown", "pointermove"]) on(byId("diagram"), name, (event) => event.buttons && seek(diagramTime(event)));
on(byId("play"), "click", togglePlay);
on(byId("fit"), "click", fitMap);
on(byId("scrub"), "input", (event) => seek(+event.target.value));
on(byId("diagram"), "pointermove", hover);
on(byId("diagram"), "pointerleave", () => hover(null));
on(byId("pick"), "change", pick);
// Leaving the box gives the keys back to the page.
on(byId("pick"), "keyup", (event) => ["Enter", "Escape"].includes(event.key) && event.target.blur());
new ResizeObserver(() => { if (view.isFitted) fitMap(); redraw(); }).observe(byId("map"));

byId("speed").append(...SPEEDS.map((speed) => new Option(`${speed} steps/s`, speed, false, speed === 15)));
Object.assign(byId("scrub"), { min: data.firstStep, max: data.lastStep });
listEvents((event) => {
  view.playing = false;
  seek(event.step);
  showOnMap(event.handle);
  if (view.scale < 9) {  // Too small to see what happened.
    findSelected();
    view.scale = 14;
  }
  byId("train-box").scrollIntoView({ block: "nearest" });  // In a narrow window, the list is below it.
  redraw();
});
fitMap();
redraw();
