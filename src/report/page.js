// The page around the charts. Names come from users' files, so they only ever go to textContent.

const MAX_LISTED = 200;
const data = JSON.parse(document.getElementById("data").textContent);
const tip = document.getElementById("tip");
const search = document.getElementById("search");

function make(tag, className, text) {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

const counted = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;
const exactly = (bytes) => (bytes < 1024 ? size(bytes) : `${size(bytes)} (${count(bytes)} bytes)`);

function percent(fraction) {
  if (fraction < 0.0001) return "<0.01%";
  return `${(100 * fraction).toLocaleString("en-US", { maximumSignificantDigits: 3 })}%`;
}

function showTip(event, title, rows) {
  tip.firstChild.textContent = title;
  const given = rows.filter(([, value]) => value);
  const cells = given.flatMap(([key, value]) => [make("dt", "", key), make("dd", "", value)]);
  tip.lastChild.replaceChildren(...cells);
  tip.hidden = false;
  const beside = (at, extent, room) =>
    Math.max(at + 16 + extent < room ? at + 16 : at - 12 - extent, 4);
  tip.style.left = `${beside(event.clientX, tip.offsetWidth, innerWidth)}px`;
  tip.style.top = `${beside(event.clientY, tip.offsetHeight, innerHeight)}px`;
}

class Panel {
  constructor(plan, first, top) {
    this.plan = plan;
    this.root = document.getElementById("plan").content.firstElementChild.cloneNode(true);
    document.querySelector("main").append(this.root);
    this.chart = new Chart(this.part(".chart"), plan, data.colours, top);
    const half = data.colours.length / 2;
    this.part(".cool").style.background = `linear-gradient(90deg, ${data.colours.slice(0, half)})`;
    this.part(".warm").style.background = `linear-gradient(90deg, ${data.colours.slice(half)})`;
    this.fillFigures(first);
    this.listen();
    this.search("");
  }

  part(selector) {
    return this.root.querySelector(selector);
  }

  fillFigures(first) {
    const { plan } = this;
    const figure = (name, value, note) => {
      this.part(`.${name} b`).textContent = value;
      this.part(`.${name} .note`).textContent = note;
    };
    const over = plan.arena / plan.bound - 1;
    const saved = 1 - plan.arena / first.arena;
    this.part("h2").textContent = plan.title;
    this.part(".arena dt").textContent = plan.noun;
    figure("arena", size(plan.arena), counted(plan.arena, "byte"));
    figure("bound", size(plan.bound), "most alive at once");
    figure("peak", `step ${plan.stepLabel(plan.peak)}`,
           plan.operator(plan.peak) || counted(plan.aliveAt(plan.peak).length, "buffer"));
    figure("count", count(plan.names.length), `over ${counted(plan.length, "step")}`);
    let verdict = ["", plan.bound ? `bound + ${percent(over)}` : "feasible"];
    if (plan.capacity && plan.arena > plan.capacity) verdict = ["bad", "does not fit"];
    else if (saved > 0) verdict = ["good", `${percent(saved)} smaller`];
    else if (plan.arena === plan.bound || plan.status === "optimal") verdict = ["good", "optimal"];
    [this.part("mark").className, this.part("mark").textContent] = verdict;
  }

  lifetime({ lower, upper }) {
    const { plan } = this;
    if (upper <= lower) return "never";
    if (upper === lower + 1) return `step ${plan.stepLabel(lower)}`;
    return `steps ${plan.stepLabel(lower)} to ${plan.stepLabel(upper - 1)}`;
  }

  list(heading, total, indices) {
    const { plan, chart } = this;
    this.part("h3").textContent = heading;
    this.part(".total").textContent = total;
    const shown = plan.largest(indices, MAX_LISTED);
    const items = shown.map((index) => {
      const buffer = plan.buffer(index);
      const bar = make("i", "", "");
      bar.style.width = `${(100 * buffer.bytes) / (plan.bytes(shown[0]) || 1)}%`;
      bar.style.background = data.colours[buffer.colour];
      const button = make("button", "", "");
      const maker = buffer.shape && plan.operator(buffer.lower);
      const note = (buffer.shape || this.lifetime(buffer)) + (maker ? `, from ${maker}` : "");
      button.append(make("span", "name", buffer.name), make("span", "", size(buffer.bytes)),
                    make("span", "note", note), bar);
      button.title = buffer.name;
      button.onclick = () => chart.reveal(buffer);
      button.onpointerenter = () => chart.point(index);
      button.onpointerleave = () => chart.point();
      const item = make("li", "", "");
      item.append(button);
      return item;
    });
    const rest = indices.length - shown.length;
    if (rest) items.push(make("li", "note", `and ${count(rest)} more, none larger`));
    this.part("ol").replaceChildren(...items);
    this.part("ol").scrollTop = 0;
  }

  // Lists the buffers that match `query` or, without one, those alive at the chosen step.
  search(query) {
    const { plan, chart } = this;
    chart.matches = null;
    if (query) {
      this.texts ??= plan.names.map((name, i) => `${name}\n${plan.shapes[i] ?? ""}`.toLowerCase());
      chart.matches = new Uint8Array(this.texts.length);
      const found = [];
      this.texts.forEach((text, i) => text.includes(query) && found.push(i));
      for (const i of found) chart.matches[i] = 1;
      this.list("Search", `${count(found.length)} of ${count(plan.names.length)}`, found);
    } else {
      const alive = plan.aliveAt(chart.step);
      const when = chart.step === plan.peak ? "the peak" : `step ${plan.stepLabel(chart.step)}`;
      this.list(`${count(alive.length)} alive at ${when}`, size(plan.liveBytes(chart.step)), alive);
    }
    chart.redraw();
  }

  hover(event) {
    const { plan, chart } = this;
    const place = chart.locate(event.offsetX, event.offsetY);
    if (!place.inSteps) return this.leave();
    const step = Math.floor(place.step);
    const index = place.inAddresses ? chart.hit(place) : -1;
    chart.point(index, step);
    if (index < 0) {
      const rows = [["Operator", plan.operator(step)], ["Alive", exactly(plan.liveBytes(step))]];
      return showTip(event, `step ${plan.stepLabel(step)}`, rows);
    }
    const buffer = plan.buffer(index);
    showTip(event, buffer.name, [
      ["Shape", buffer.shape],
      ["Size", exactly(buffer.bytes)],
      ["Offset", count(buffer.offset)],
      ["Alive", this.lifetime(buffer)],
      ["From", plan.operator(buffer.lower)],
      ["Inside", buffer.parent],
    ]);
  }

  leave() {
    tip.hidden = true;
    this.chart.point();
  }

  reset() {
    const { chart } = this;
    Object.assign(chart, { selected: -1, step: this.plan.peak });
    chart.show(chart.all);
    this.search(query());
  }

  listen() {
    const { chart } = this;
    const { element } = chart;
    let press = null;
    element.onpointerdown = (event) => {
      if (event.button) return;
      press = { x: event.clientX, y: event.clientY, dragged: false };
      element.setPointerCapture(event.pointerId);
    };
    element.onpointermove = (event) => {
      if (!press) return this.hover(event);
      const [dx, dy] = [event.clientX - press.x, event.clientY - press.y];
      if (!press.dragged && Math.hypot(dx, dy) < 4) return;
      press = { x: event.clientX, y: event.clientY, dragged: true };
      tip.hidden = true;
      chart.pan(-dx / chart.box.width, dy / chart.box.height);
    };
    element.onpointerup = (event) => {
      const place = chart.locate(event.offsetX, event.offsetY);
      if (press && !press.dragged && place.inSteps) {
        chart.step = Math.floor(place.step);
        chart.selected = place.inAddresses ? chart.hit(place) : -1;
        this.search(query());
        this.hover(event);
      }
      press = null;
    };
    element.onpointercancel = () => (press = null);
    element.onpointerleave = () => this.leave();
    element.ondblclick = () => this.reset();
    element.addEventListener("wheel", (event) => {
      event.preventDefault();
      // With Shift held, browsers turn a wheel sideways.
      const delta = (event.deltaY || event.deltaX) * (event.deltaMode ? 30 : 1);
      const factor = Math.exp(delta * (event.ctrlKey ? 0.01 : 0.002));
      const place = chart.locate(event.offsetX, event.offsetY);
      tip.hidden = true;
      const stepsOnly = event.shiftKey || !place.inAddresses;
      chart.zoom(event.altKey ? 1 : factor, stepsOnly ? 1 : factor, place);
    }, { passive: false });
    const keys = {
      "+": () => chart.zoom(0.5, 0.5),
      "=": () => chart.zoom(0.5, 0.5),
      "-": () => chart.zoom(2, 2),
      0: () => this.reset(),
      ArrowLeft: () => chart.pan(-0.2, 0),
      ArrowRight: () => chart.pan(0.2, 0),
      ArrowUp: () => chart.pan(0, 0.2),
      ArrowDown: () => chart.pan(0, -0.2),
    };
    element.onkeydown = (event) => {
      if (!keys[event.key] || event.ctrlKey || event.metaKey) return;
      event.preventDefault();
      keys[event.key]();
    };
    this.part(".in").onclick = keys["+"];
    this.part(".out").onclick = keys["-"];
    this.part(".reset").onclick = keys[0];
  }
}

const query = () => search.value.trim().toLowerCase();
const remarks = data.plans.flatMap((plan) => plan.title.split("\n").slice(1));
document.querySelector(".remark").textContent = remarks.join(" ");
for (const plan of data.plans) [plan.title] = plan.title.split("\n");
const plans = data.plans.map((plan) => new Plan(plan));
document.querySelector("main").classList.toggle("several", plans.length > 1);
const panels = plans.map((plan) => new Panel(plan, plans[0], data.top));

document.title = plans.map((plan) => plan.title).filter(Boolean).join(" \u2192 ") || "Memory plan";
document.querySelector("h1").textContent = document.title;

search.oninput = () => panels.forEach((panel) => panel.search(query()));
search.onkeydown = (event) => {
  if (event.key === "Enter") panels.forEach((panel) => panel.part("li button")?.click());
};
document.onkeydown = (event) => {
  if (event.key !== "/" || event.target === search) return;
  event.preventDefault();
  search.select();
};

function setTheme(dark) {
  document.documentElement.dataset.theme = dark ? "dark" : "light";
  for (const panel of panels) panel.chart.redraw();
}
const system = matchMedia("(prefers-color-scheme: dark)");
system.onchange = () => setTheme(system.matches);
document.getElementById("theme").onclick = () =>
  setTheme(document.documentElement.dataset.theme === "light");
setTheme(system.matches);
