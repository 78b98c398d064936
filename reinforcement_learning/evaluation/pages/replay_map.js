// The map. One unit is one cell.
const SIDES = [[0.5, 0], [1, 0.5], [0.5, 1], [0, 0.5]];

function addPiece(path, row, column, from, to) {
  const [a, b] = [SIDES[from], from === to ? [0.5, 0.5] : SIDES[to]];
  path.moveTo(column + a[0], row + a[1]);
  path.quadraticCurveTo(column + 0.5, row + 0.5, column + b[0], row + b[1]);
}

const trackPath = new Path2D(), stationPath = new Path2D();
for (const piece of data.track) addPiece(trackPath, ...piece);
for (const [row, column] of data.stations) stationPath.roundRect(column + 0.04, row + 0.04, 0.92, 0.92, 0.2);

function sidesOf(train, index) {
  const node = nodes[train.route[index]];
  return [(node.heading + 2) % 4, nodes[train.route[index + 1]]?.heading ?? node.heading];
}

// The middle of the train's curve through a cell, and its direction there.
function poseIn(train, index) {
  const node = nodes[train.route[index]], [from, to] = sidesOf(train, index), [a, b] = [SIDES[from], SIDES[to]];
  const [dx, dy] = from === to ? [0.5 - a[0], 0.5 - a[1]] : [b[0] - a[0], b[1] - a[1]];
  return [node.column + (a[0] + b[0] + 1) / 4, node.row + (a[1] + b[1] + 1) / 4, dx, dy];
}

function poseOf(train, time) {
  const index = visitAt(train, Math.floor(time));
  if (index < 0) return null;
  const pose = poseIn(train, index), share = time - (train.visits[index].leave - 1);
  if (share <= 0 || index + 1 >= train.route.length) return pose;
  return poseIn(train, index + 1).map((value, part) => pose[part] + share * (value - pose[part]));
}

function fitMap() {
  const extent = (part) => data.track.reduce(
    ([low, high], piece) => [Math.min(low, piece[part]), Math.max(high, piece[part] + 1)], [Infinity, 0]);
  const [[top, bottom], [left, right]] = [extent(0), extent(1)], canvas = byId("map");
  view.scale = Math.min((canvas.clientWidth - 24) / (right - left), (canvas.clientHeight - 24) / (bottom - top), 60);
  [view.x, view.y] = [(left + right) / 2, (top + bottom) / 2];
  view.isFitted = true;
}

function mapPoint(event) {
  const box = byId("map").getBoundingClientRect();
  return [view.x + (event.clientX - box.left - box.width / 2) / view.scale,
          view.y + (event.clientY - box.top - box.height / 2) / view.scale];
}

function trainNear([x, y]) {
  let nearest = null, least = Math.max(0.8, 12 / view.scale);
  data.trains.forEach((train, handle) => {
    const pose = poseOf(train, view.time), distance = pose ? Math.hypot(pose[0] - x, pose[1] - y) : Infinity;
    if (distance < least) [nearest, least] = [handle, distance];
  });
  return nearest;
}

function drawRoute(context, train, pixel) {
  const paths = [new Path2D(), new Path2D()];
  train.route.forEach((node, index) =>
    addPiece(paths[+(index >= train.visits.length)], nodes[node].row, nodes[node].column, ...sidesOf(train, index)));
  context.strokeStyle = colours.accent;
  context.lineWidth = Math.max(0.16, 2.5 * pixel);
  context.stroke(paths[0]);
  context.setLineDash([0.15, 0.35]);  // What it never travelled.
  context.stroke(paths[1]);
  context.setLineDash([]);
  const radius = Math.max(0.3, 4 * pixel);
  const marks = [[[train.start], "white"], ...train.stops.map((stop) => [stop.nodes, "white"]), [train.targets, colours.accent]];
  context.lineWidth = radius / 2.5;
  for (const [places, fill] of marks) for (const node of places) {
    context.beginPath();
    context.arc(nodes[node].column + 0.5, nodes[node].row + 0.5, radius, 0, 7);
    context.fillStyle = fill;
    context.fill();
    context.stroke();
  }
}

function label(context, text, [x, y], pixel, colour) {
  context.save();
  context.translate(x, y);
  context.scale(pixel, pixel);
  Object.assign(context, { fillStyle: colour, strokeStyle: "white", lineWidth: 3, textAlign: "center", textBaseline: "middle" });
  if (colour !== "white") context.strokeText(text, 0, 0.5);
  context.fillText(text, 0, 0.5);
  context.restore();
}

// The first cells of the tracks between which the train's latest decision chose. Returns their labels.
function drawBranches(context, train, pixel) {
  const branches = decisionsUntil(train, view.time).at(-1)?.branches ?? [];
  if (!branches.length || branches.includes(-1)) return [];
  const ends = branches.map((entry, action) => {
    const path = new Path2D();
    let node = entry, last = entry;
    for (let cells = 0; cells < 3 && node >= 0; cells++, node = data.onlyExits[node]) {
      const { row, column, heading } = nodes[last = node];
      addPiece(path, row, column, (heading + 2) % 4, nodes[data.onlyExits[node]]?.heading ?? heading);
    }
    Object.assign(context, { strokeStyle: action ? colours.soft : colours.ink, lineWidth: Math.max(0.2, 3.5 * pixel) });
    context.stroke(path);
    return [nodes[last].column + 0.5, nodes[last].row + 0.5];
  });
  // Each name goes on the side that faces away from the other.
  const side = ends[0][1] <= ends[1][1] ? -1 : 1;
  return ends.map(([x, y], action) =>
    [data.actions[action], [x, y + (action ? -side : side) * 11 * pixel], pixel, action ? colours.soft : colours.ink]);
}

function drawTrain(context, handle, [x, y, dx, dy], pixel, isInTheWay) {
  const size = Math.max(0.46, 5.5 * pixel);
  context.save();
  context.translate(x, y);
  context.scale(size, size);
  if (handle === view.selected) {
    context.beginPath();
    context.arc(0, 0, 1.9, 0, 7);
    context.fillStyle = `${colours.accent}33`;
    context.fill();
  }
  if (isInTheWay) {
    context.beginPath();
    context.arc(0, 0, 1.7, 0, 7);
    Object.assign(context, { strokeStyle: colours.ink, lineWidth: 0.25 });
    context.stroke();
  }
  context.rotate(Math.atan2(dy, dx));
  context.beginPath();
  for (const corner of [[-1, -0.58], [0.4, -0.58], [1.1, 0], [0.4, 0.58], [-1, 0.58]]) context.lineTo(...corner);
  context.closePath();
  context.fillStyle = colours[lookOf(data.trains[handle], view.time)];
  context.strokeStyle = "white";
  context.lineWidth = 0.18;
  context.fill();
  context.stroke();
  context.restore();
  if (view.scale >= 26) label(context, handle, [x, y], pixel, "white");
}

function drawMap() {
  const { context, width, height } = freshContext(byId("map")), pixel = 1 / view.scale;
  context.translate(width / 2, height / 2);
  context.scale(view.scale, view.scale);
  context.translate(-view.x, -view.y);
  context.fillStyle = "#d9e6f7";
  context.fill(stationPath);
  context.strokeStyle = colours.waiting;
  context.lineWidth = Math.max(0.09, pixel);
  context.stroke(trackPath);
  const selected = data.trains[view.selected];
  if (selected) drawRoute(context, selected, pixel);
  const branchLabels = selected ? drawBranches(context, selected, pixel) : [];
  const blockers = (selected && waitOf(selected, view.time)?.blockers) || [];
  data.trains.forEach((train, handle) => {
    const pose = poseOf(train, view.time);
    if (pose) drawTrain(context, handle, pose, pixel, blockers.includes(handle));
  });
  for (const branch of branchLabels) label(context, ...branch);
}
