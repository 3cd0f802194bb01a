"use strict";
// Only the rows in view, and a bounded part of the graph, are ever in the document.
const ROW = 24, HEAD = 26, OPEN_UP_TO = 200, MOST_NODES = 40;
const NODE = { width: 108, height: 38, across: 120, down: 70, margin: 16, letters: 13 };

const byId = (id) => document.getElementById(id);
const run = JSON.parse(byId("data").textContent);
const length = run.end - run.start || 1;
const scroller = byId("scroller"), graph = byId("graph");

function add(parent, tag, attributes = {}, text = "") {
  const element = document.createElementNS(parent.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return parent.appendChild(element);
}

function took(seconds) {
  if (seconds < 0.9995) return `${+(seconds * 1000).toFixed(seconds < 0.01 ? 1 : 0)}ms`;
  if (seconds < 59.95) return `${seconds.toFixed(1)}s`;
  const whole = Math.round(seconds), minutes = Math.floor(whole / 60);
  const two = (number) => String(number % 60).padStart(2, "0");
  return minutes < 60 ? `${minutes}m${two(whole)}s` : `${Math.floor(minutes / 60)}h${two(minutes)}m`;
}

const classes = (flags) => Object.keys(flags).filter((name) => flags[name]).join(" ");
const percent = (seconds) => `${(100 * seconds) / length}%`;
const hasFailed = (action) => action.status.endsWith("_FAILED");

// The tree

const root = { path: "", members: [], depth: -1, open: true };
const lanes = new Map();
for (const lane of run.resources) {
  const cut = lane.path.lastIndexOf("/");
  const holder = lanes.get(lane.path.slice(0, Math.max(cut, 0))) ?? root;
  Object.assign(lane, {
    holder,
    name: lane.path.slice(cut + 1),
    depth: holder.depth + 1,
    members: [],
    next: [],
    busy: lane.actions.length > 0,
    failed: lane.actions.some(hasFailed),
    seconds: lane.actions.reduce((sum, action) => sum + action.end - action.start, 0),
  });
  holder.members.push(lane);
  lanes.set(lane.path, lane);
}
for (const lane of [...run.resources].reverse()) {
  lane.holder.busy ||= lane.busy;
  lane.before = lane.after.map((path) => lanes.get(path)).filter(Boolean);
  for (const each of lane.before) each.next.push(lane);
  lane.open = lanes.size <= OPEN_UP_TO || (lane.critical && lane.members.length <= OPEN_UP_TO);
}

// Each step of the critical path, as an edge between the two resources of one stack that hold it.
const criticalEdges = run.critical_path.slice(1).map((path, number) => {
  let from = lanes.get(run.critical_path[number]), to = lanes.get(path);
  while (from.holder !== to.holder) {
    if (from.depth > to.depth) from = from.holder;
    else to = to.holder;
  }
  return [from, to];
});

// The chart

let rows = [], flat = false, picked = null;

function listRows() {
  const wanted = byId("filter").value.toLowerCase();
  const onlyCritical = byId("only-critical").checked, slowest = byId("slowest").checked;
  const shown = (lane) => lane.busy && (lane.critical || !onlyCritical);
  const under = (holder) =>
    holder.open ? holder.members.filter(shown).flatMap((lane) => [lane, ...under(lane)]) : [];
  const matches = (lane) => `${lane.path}\n${lane.type}`.toLowerCase().includes(wanted);
  flat = Boolean(wanted) || slowest;
  rows = flat ? run.resources.filter((lane) => shown(lane) && matches(lane)) : under(root);
  if (slowest) {
    rows = rows.filter((lane) => !lane.members.length).sort((a, b) => b.seconds - a.seconds);
  }
  byId("rows").style.height = `${rows.length * ROW}px`;
  drawRows();
}

function drawRows() {
  const first = Math.max(Math.floor(scroller.scrollTop / ROW) - 5, 0);
  const inView = rows.slice(first, first + Math.ceil(scroller.clientHeight / ROW) + 10);
  byId("rows").replaceChildren();
  inView.forEach((lane, offset) => drawRow(lane, first + offset));
  if (!rows.length) add(byId("rows"), "div", { class: "row" }, "Nothing to show.");
}

function drawRow(lane, number) {
  const nested = lane.members.length > 0, folds = nested && !flat;
  const row = add(byId("rows"), "div", {
    class: "row",
    role: "treeitem",
    title: lane.path,
    "aria-level": lane.depth + 1,
    "aria-selected": lane === picked,
    ...(folds && { "aria-expanded": lane.open }),
  });
  row.style.top = `${number * ROW}px`;
  row.onclick = () => {
    if (folds && (lane === picked || !lane.open)) lane.open = !lane.open;
    pick(lane);
  };
  const { critical, failed } = lane;
  const name = add(row, "span", { class: classes({ name: true, critical, failed }) });
  name.style.paddingLeft = `${flat ? 0 : lane.depth * 14}px`;
  add(name, "span", { class: "twist" }, folds ? (lane.open ? "▾" : "▸") : "");
  add(name, "bdi", {}, flat ? lane.path : lane.name);
  if (folds && !lane.open) name.append(` (${lane.members.length.toLocaleString("en")})`);
  add(row, "span", { class: "took" }, took(lane.seconds));
  const track = add(row, "span", { class: "track" });
  for (const action of lane.actions) {
    const bar = add(track, "span", {
      title: describe(action),
      class: classes({
        bar: true,
        nested,
        critical: nested ? critical : action.critical,
        failed: hasFailed(action),
        open: action.status.endsWith("_IN_PROGRESS"),
      }),
    });
    bar.style.left = percent(action.start - run.start);
    bar.style.width = percent(action.end - action.start);
  }
}

function describe({ status, start, end, reason }) {
  const when = `${took(end - start)}, from ${took(start - run.start)}`;
  return `${status}: ${when}${reason && `: ${reason}`}`;
}

function drawAxis() {
  const steps = [0.001, 0.01, 0.1, 1, 60, 3600].flatMap((unit) => [1, 2, 5].map((n) => n * unit));
  const most = Math.max(byId("axis").clientWidth / 70, 2);
  const fitting = [...steps, 10, 30, 600, 1800].filter((step) => length / step <= most);
  const step = Math.min(...fitting, length);
  byId("axis").replaceChildren();
  for (let at = 0; at < length * (1 - 0.6 / most); at += step) {
    add(byId("axis"), "span", { class: "tick" }, at ? took(at) : "0").style.left = percent(at);
  }
}

// The graph

// The members of one stack: all, or those nearest to one of them, with the critical ones first.
function neighbourhood(holder, centre) {
  if (holder.members.length <= MOST_NODES) return holder.members;
  const found = new Set([centre]);
  const take = (others) => {
    for (const each of [...others.filter((lane) => lane.critical), ...others]) {
      if (found.size < MOST_NODES) found.add(each);
    }
  };
  for (const lane of found) take([...lane.before, ...lane.next]);
  return holder.members.filter((lane) => found.has(lane));
}

// Layers from the top, each node below all that it came after, and near them.
function layOut(nodes) {
  const within = new Set(nodes), depths = new Map(), layers = [], places = new Map();
  const depth = (lane) => {
    if (!depths.has(lane)) {
      depths.set(lane, 0); // ends a cycle
      const above = lane.before.filter((each) => within.has(each));
      depths.set(lane, Math.max(-1, ...above.map(depth)) + 1);
    }
    return depths.get(lane);
  };
  for (const lane of nodes) (layers[depth(lane)] ??= []).push(lane);
  const fit = Math.floor((byId("canvas").clientWidth - 2 * NODE.margin) / NODE.across);
  const across = Math.min(Math.max(fit, 2), Math.max(...layers.flatMap((layer) => layer.length)));
  let y = NODE.margin;
  for (const layer of layers.filter(Boolean)) {
    const pull = (lane) => {
      const above = lane.before.filter((each) => places.has(each));
      return above.reduce((sum, each) => sum + places.get(each).x / above.length, 0);
    };
    layer.sort((a, b) => pull(a) - pull(b));
    for (let first = 0; first < layer.length; first += across, y += NODE.down) {
      layer.slice(first, first + across).forEach((lane, column, line) => {
        const x = NODE.margin + (column + (across - line.length + 1) / 2) * NODE.across;
        places.set(lane, { x, y });
      });
    }
  }
  return { places, width: across * NODE.across + 2 * NODE.margin, height: y };
}

function drawGraph() {
  const inside = picked.members.length && picked.open && picked.holder.members.length === 1;
  const holder = inside ? picked : picked.holder;
  const centre = inside ? holder.members.find((lane) => lane.critical) ?? holder.members[0] : picked;
  const nodes = neighbourhood(holder, centre), all = holder.members.length;
  const part = nodes.length < all ? `: ${nodes.length} of ${all.toLocaleString("en")}` : "";
  byId("caption").textContent = `Dependencies in ${holder.path || run.stack}${part}`;
  const { places, width, height } = layOut(nodes);
  graph.replaceChildren();
  graph.setAttribute("width", width);
  graph.setAttribute("height", height);
  const edge = (from, to, critical) => {
    if (from === to || !places.has(from) || !places.has(to)) return;
    const a = places.get(from), b = places.get(to), top = a.y + NODE.height, end = b.y - 5;
    const line = `M${a.x} ${top}C${a.x} ${top + 20} ${b.x} ${end - 20} ${b.x} ${end}`;
    const inferred = to.inferred || (critical && run.inferred && !to.before.includes(from));
    const kind = classes({ edge: true, critical, inferred });
    add(graph, "path", { class: kind, d: `${line}m-3 -1l3 5l3 -5z` });
  };
  for (const to of nodes) for (const from of to.before) edge(from, to, false);
  for (const [from, to] of criticalEdges) edge(from, to, true);
  for (const [lane, place] of places) drawNode(lane, place);
  byId("canvas").scrollTop = places.get(centre).y - byId("canvas").clientHeight / 2;
}

function drawNode(lane, { x, y }) {
  const { critical, failed } = lane, { width, height, letters } = NODE;
  const node = add(graph, "g", {
    class: classes({ node: true, critical, failed, idle: !lane.busy, picked: lane === picked }),
    transform: `translate(${x} ${y})`,
  });
  node.onclick = () => reveal(lane);
  const name = [...lane.name];
  add(node, "title", {}, lane.path);
  add(node, "rect", { x: -width / 2, width, height, rx: 5 });
  add(node, "text", { y: 16 }, name.length > letters ? `${name.slice(0, letters - 1).join("")}…` : lane.name);
  add(node, "text", { y: 31 }, lane.busy ? took(lane.seconds) : "untouched");
}

// Choosing a resource

function pick(lane) {
  picked = lane;
  listRows();
  drawGraph();
  const names = lane.before.map((each) => each.name).join(", ");
  const after = names && `${lane.inferred ? "~ inferred to come after" : "after"} ${names}`;
  byId("detail").replaceChildren();
  for (const line of [lane.path, lane.type, ...lane.actions.map(describe), after]) {
    add(byId("detail"), "p", {}, line);
  }
}

function reveal(lane) {
  for (let holder = lane.holder; holder; holder = holder.holder) holder.open = true;
  pick(lane);
  const top = rows.indexOf(lane) * ROW;
  if (top < 0) return;
  const lowest = top + ROW + HEAD - scroller.clientHeight;
  scroller.scrollTop = Math.min(Math.max(scroller.scrollTop, lowest), top);
}

scroller.onkeydown = (event) => {
  const move = { ArrowUp: -1, ArrowDown: 1 }[event.key];
  const open = { ArrowLeft: false, ArrowRight: true }[event.key];
  if (!picked || (move ?? open) === undefined) return;
  event.preventDefault();
  picked.open = open ?? picked.open;
  reveal(rows[rows.indexOf(picked) + move] ?? picked);
};
scroller.onscroll = drawRows;
byId("controls").oninput = () => {
  scroller.scrollTop = 0;
  listRows();
};
window.onresize = () => {
  drawAxis();
  if (picked) pick(picked);
};

const subject = `${run.stack} ${run.path}`.trim();
document.title = `${subject}: timeline`;
byId("title").textContent = `${subject}: ${run.status}, ${took(run.end - run.start)}`;
const began = `${run.verb} at ${new Date(run.start * 1000).toLocaleString()}, run ${run.run}`;
const steps = run.resources.flatMap((lane) => lane.actions).filter((action) => action.critical);
const working = steps.reduce((sum, action) => sum + action.end - action.start, 0);
const critical = `critical path: ${steps.length.toLocaleString("en")} step${steps.length > 1 ? "s" : ""}, `
  + `${took(working)} at work and ${took(Math.max(run.end - run.start - working, 0))} before, between and after them`;
for (const note of [began, ...(steps.length ? [critical] : []), ...run.caveats]) add(byId("notes"), "p", {}, note);
drawAxis();
listRows();
if (lanes.size) pick(root.members.find((lane) => lane.critical) ?? root.members[0]);
