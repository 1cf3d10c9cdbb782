// One plan on a canvas: buffers over steps and addresses, and under them the bytes alive.

const FORMATS = [0, 1, 2].map(
  (digits) => new Intl.NumberFormat("en-US", { maximumFractionDigits: digits }),
);
const count = FORMATS[0].format;

function size(bytes, digits = 1) {
  let unit = 0;
  for (; bytes >= 1023.95 && unit < 6; unit++) bytes /= 1024;
  const number = FORMATS[digits].format(bytes);
  return `${number} ${["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"][unit]}`;
}

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

// A plan as html.c writes it. Steps count from `origin`, which may be too large for a Number.
class Plan {
  static STRIDE = 6; // Of `pieces`: buffer, lower, upper, address, bytes, colour.

  constructor(data) {
    Object.assign(this, data);
    this.origin = BigInt(data.origin);
    this.pieces = Float64Array.from(data.pieces);
    this.pieceOf = new Int32Array(this.names.length).fill(-1);
    for (let p = this.pieces.length - Plan.STRIDE; p >= 0; p -= Plan.STRIDE) {
      this.pieceOf[this.pieces[p]] = p;
    }
  }

  buffer(index) {
    const p = this.pieceOf[index];
    const [lower, upper, offset, bytes] = this.whole[index] ?? this.pieces.subarray(p + 1, p + 5);
    const parent = this.names[this.parents[index]];
    const colour = p < 0 ? 0 : this.pieces[p + 5];
    const name = this.names[index];
    return { index, name, shape: this.shapes[index], lower, upper, offset, bytes, parent, colour };
  }

  bytes(index) {
    return this.whole[index]?.[3] ?? this.pieces[this.pieceOf[index] + 4];
  }

  // The `most` largest of some buffers, in order, without sorting a million.
  largest(indices, most) {
    const best = [];
    for (const index of indices) {
      const bytes = this.bytes(index);
      let at = best.length;
      while (at > 0 && best[at - 1].bytes < bytes) at--;
      if (at < most) best.splice(at, 0, { index, bytes });
      if (best.length > most) best.pop();
    }
    return best.map(({ index }) => index);
  }

  stepLabel(step) {
    return count(this.origin + BigInt(step));
  }

  operator(step) {
    return this.steps[this.origin + BigInt(step)];
  }

  // The index in `curve`, a list of step and bytes, of the pair that holds at `step`.
  curveIndex(step) {
    let low = 0;
    for (let high = this.curve.length / 2; high - low > 1; ) {
      const middle = (low + high) >> 1;
      if (this.curve[2 * middle] <= step) low = middle;
      else high = middle;
    }
    return 2 * low;
  }

  liveBytes(step) {
    const i = this.curveIndex(step);
    return this.curve[i] <= step ? this.curve[i + 1] : 0;
  }

  aliveAt(step) {
    const { pieces } = this;
    const alive = [];
    for (let p = 0; p < pieces.length; p += Plan.STRIDE) {
      if (pieces[p + 1] <= step && step < pieces[p + 2]) alive.push(pieces[p]);
    }
    return alive;
  }
}

class Chart {
  // `colours` are the fills that pieces name, and `top` is the highest address of any chart.
  constructor(element, plan, colours, top) {
    Object.assign(this, { element, plan, colours });
    [this.base, this.overlay] = element.querySelectorAll("canvas");
    this.all = { x: 0, y: 0, width: Math.max(plan.length, 1), height: Math.max(top, 1) * 1.03 };
    // The closest zoom, which must stay well within a double's precision.
    const closest = (all, fewest) => Math.min(all, Math.max(fewest, all * 1e-12));
    this.least = { width: closest(this.all.width, 2), height: closest(this.all.height, 8) };
    this.view = { ...this.all };
    this.matches = null; // While searching, a flag for each buffer.
    this.step = plan.peak; // The step that is listed.
    this.selected = -1;
    new ResizeObserver(() => this.draw()).observe(element);
  }

  toX(step) {
    return this.box.x + ((step - this.view.x) / this.view.width) * this.box.width;
  }

  toY(address) {
    return this.box.y + (1 - (address - this.view.y) / this.view.height) * this.box.height;
  }

  // The step and the address under a point of the element.
  locate(x, y) {
    const { box, view } = this;
    return {
      step: view.x + ((x - box.x) / box.width) * view.width,
      address: view.y + (1 - (y - box.y) / box.height) * view.height,
      inSteps: x >= box.x && x < box.x + box.width,
      inAddresses: y >= box.y && y <= box.y + box.height,
    };
  }

  show({ x, y, width, height }) {
    const { all, least } = this;
    width = clamp(width, least.width, all.width);
    height = clamp(height, least.height, all.height);
    x = clamp(x, 0, all.width - width);
    y = clamp(y, 0, all.height - height);
    this.view = { x, y, width, height };
    this.redraw();
  }

  zoom(xFactor, yFactor, about) {
    const { view, least } = this;
    const step = about?.step ?? view.x + view.width / 2;
    const address = about?.address ?? view.y + view.height / 2;
    xFactor = Math.max(xFactor, least.width / view.width);
    yFactor = Math.max(yFactor, least.height / view.height);
    this.show({
      x: step - (step - view.x) * xFactor,
      y: address - (address - view.y) * yFactor,
      width: view.width * xFactor,
      height: view.height * yFactor,
    });
  }

  // Moves by a fraction of the view.
  pan(dx, dy) {
    const { view } = this;
    this.show({ ...view, x: view.x + dx * view.width, y: view.y + dy * view.height });
  }

  reveal({ index, lower, upper, offset, bytes }) {
    const width = Math.max((upper - lower) * 3, 16);
    const height = Math.max(bytes * 6, 64);
    this.selected = index;
    this.show({ x: (lower + upper - width) / 2, y: offset + (bytes - height) / 2, width, height });
  }

  // The topmost buffer at a place, or else one within two pixels of it, or -1.
  hit({ step, address }) {
    const { pieces } = this.plan;
    const dx = (2 * this.view.width) / this.box.width;
    const dy = (2 * this.view.height) / this.box.height;
    let near = -1;
    for (let p = pieces.length - Plan.STRIDE; p >= 0; p -= Plan.STRIDE) {
      const outX = Math.max(pieces[p + 1] - step, step - pieces[p + 2]);
      const outY = Math.max(pieces[p + 3] - address, address - pieces[p + 3] - pieces[p + 4]);
      if (outX <= 0 && outY <= 0) return pieces[p];
      if (outX <= dx && outY <= dy) near = pieces[p];
    }
    return near;
  }

  redraw() {
    this.frame ||= requestAnimationFrame(() => this.draw());
  }

  draw() {
    cancelAnimationFrame(this.frame);
    this.frame = 0;
    const { clientWidth: width, clientHeight: height } = this.element;
    if (width < 120 || height < 200) return;
    const style = getComputedStyle(this.element);
    this.ink = (name) => style.getPropertyValue(`--${name}`).trim();
    this.font = `11px ${style.fontFamily}`;
    const stripHeight = Math.round(clamp(height * 0.16, 50, 110));
    this.box = { x: 72, y: 24, width: width - 90, height: height - stripHeight - 88 };
    this.strip = { ...this.box, y: height - stripHeight - 30, height: stripHeight };
    for (const canvas of [this.base, this.overlay]) {
      canvas.width = Math.round(width * devicePixelRatio);
      canvas.height = Math.round(height * devicePixelRatio);
      canvas.getContext("2d").scale(devicePixelRatio, devicePixelRatio);
    }
    const g = this.base.getContext("2d");
    g.font = this.font;
    g.textBaseline = "middle";
    const roomy = this.drawPieces(g);
    this.drawAxes(g);
    this.drawNames(g, roomy);
    this.drawCurve(g);
    this.drawMarks(g);
    this.point();
  }

  // Straight into pixels: a million calls of fillRect would take seconds. Returns the pieces that
  // have room for a name.
  drawPieces(g) {
    const { box, view, matches } = this;
    const { pieces } = this.plan;
    const ratio = devicePixelRatio;
    const width = Math.round(box.width * ratio);
    const height = Math.round(box.height * ratio);
    if (this.image?.width !== width || this.image.height !== height) {
      this.image = new ImageData(width, height);
    }
    const pixels = new Uint32Array(this.image.data.buffer).fill(0);
    const pack = (alpha) => (hex) => {
      const rgba = [1, 3, 5].map((i) => parseInt(hex.slice(i, i + 2), 16)).concat(alpha);
      return new Uint32Array(Uint8Array.from(rgba).buffer)[0];
    };
    const xScale = width / view.width;
    const yScale = height / view.height;
    const seam = Math.max(Math.round(ratio), 1);
    const roomy = [];
    const paint = (fills, only, least) => {
      for (let p = 0; p < pieces.length; p += Plan.STRIDE) {
        if (only && !only[pieces[p]]) continue;
        let left = (pieces[p + 1] - view.x) * xScale;
        let right = (pieces[p + 2] - view.x) * xScale;
        let bottom = height - (pieces[p + 3] - view.y) * yScale;
        let top = bottom - pieces[p + 4] * yScale;
        if (right <= 0 || left >= width || bottom <= 0 || top >= height) continue;
        left = clamp(Math.round(left), 0, width - least);
        right = clamp(Math.round(right), left + least, width);
        bottom = clamp(Math.round(bottom), least, height);
        top = clamp(Math.round(top), 0, bottom - least);
        // A seam is erased, not just left out, so that a buffer shows against its parent.
        const xSeam = right - left > 3 * seam ? seam : 0;
        const ySeam = bottom - top > 3 * seam ? seam : 0;
        const fill = fills[pieces[p + 5]];
        for (let y = top, at = top * width; y < bottom; y++, at += width) {
          const value = y < top + ySeam ? 0 : fill;
          if (xSeam) {
            pixels.fill(value, at + left, at + right).fill(0, at + right - xSeam, at + right);
          } else {
            for (let x = left; x < right; x++) pixels[at + x] = value; // Faster, for a sliver.
          }
        }
        if (only === matches && right - left > 30 * ratio && bottom - top > 14 * ratio) {
          [left, right, top, bottom] = [left, right, top, bottom].map((edge) => edge / ratio);
          roomy.push({ p, left, right, top, bottom });
        }
      }
    };
    paint(this.colours.map(pack(matches ? 38 : 255)), null, 1);
    if (matches) paint(this.colours.map(pack(255)), matches, 3 * seam);
    g.putImageData(this.image, Math.round(box.x * ratio), Math.round(box.y * ratio));
    return roomy;
  }

  drawNames(g, roomy) {
    const { box, plan } = this;
    g.save();
    g.font = `10.5px ${this.ink("mono")}`;
    g.textAlign = "left";
    g.fillStyle = "#10162a";
    const advance = g.measureText("0").width;
    const written = [];
    // Topmost first, so that a parent's name gives way to those inside it.
    for (const { p, left, right, top, bottom } of roomy.reverse()) {
      const covered = (o) =>
        o.left < right - 1 && left < o.right - 1 && o.top < top + 15 && top < o.bottom - 1;
      if (written.some(covered)) continue;
      written.push({ left, right, top, bottom });
      const room = right - left - 9;
      const fits = Math.floor(room / advance);
      const name = plan.names[plan.pieces[p]];
      const x = box.x + left + 4;
      // The end of a long name says more than its start.
      g.globalAlpha = 0.92;
      if (name.length <= fits) g.fillText(name, x, box.y + top + 9, room);
      else if (fits >= 6) g.fillText(`\u2026${name.slice(1 - fits)}`, x, box.y + top + 9, room);
      else continue;
      const label = size(plan.pieces[p + 4]);
      g.globalAlpha = 0.66;
      if (bottom - top > 30 && label.length <= fits) g.fillText(label, x, box.y + top + 22);
    }
    g.restore();
  }

  drawAxes(g) {
    const { box, strip, view, plan } = this;
    g.save();
    g.globalCompositeOperation = "destination-over";
    const yTick = Math.max(2 ** Math.ceil(Math.log2((view.height * 42) / box.height)), 1);
    g.textAlign = "right";
    for (let i = Math.ceil(view.y / yTick); i * yTick <= view.y + view.height; i++) {
      const y = Math.round(this.toY(i * yTick));
      g.fillStyle = this.ink("grid");
      g.fillRect(box.x, y, box.width, 1);
      g.fillStyle = this.ink("soft");
      // Far in, ticks differ by less than a unit's decimals can show.
      const coarse = view.y + view.height < yTick * 64;
      g.fillText(coarse ? size(i * yTick, 2) : count(i * yTick), box.x - 8, y, box.x - 12);
    }
    const widest = g.measureText(plan.stepLabel(Math.ceil(view.x + view.width))).width;
    const least = Math.max((view.width * (widest + 44)) / box.width, 1);
    const power = 10 ** Math.floor(Math.log10(least));
    const xTick = [1, 2, 5, 10].map((m) => m * power).find((tick) => tick >= least);
    const shift = Number(plan.origin % BigInt(xTick));
    g.textAlign = "center";
    const first = Math.floor((view.x + shift) / xTick) * xTick - shift;
    for (let step = first; step < view.x + view.width; step += xTick) {
      const x = Math.round(this.toX(step + 0.5));
      if (x < box.x || x > box.x + box.width) continue;
      g.fillRect(x, strip.y + strip.height, 1, 4);
      g.fillText(plan.stepLabel(step), x, strip.y + strip.height + 14);
    }
    g.textAlign = "right";
    g.fillText("address", box.x - 8, box.y - 14);
    g.fillText("step", box.x - 28, strip.y + strip.height + 14);
    g.fillText("alive", box.x - 8, strip.y - 11);
    g.fillText(size(plan.bound), box.x - 8, Math.max(this.stripY(plan.bound), strip.y + 3));
    g.restore();
  }

  stripY(bytes) {
    return this.strip.y + (1 - bytes / this.all.height) * this.strip.height;
  }

  // Each column of pixels shows the most that is alive within it, so that no spike is lost.
  drawCurve(g) {
    const { strip, view, plan } = this;
    const { curve } = plan;
    const columns = Math.round(strip.width * devicePixelRatio);
    const line = new Path2D();
    for (let column = 0; column < columns; column++) {
      const from = view.x + (column / columns) * view.width;
      const to = from + view.width / columns;
      let most = 0;
      for (let i = plan.curveIndex(from); curve[i] < to; i += 2) {
        most = Math.max(most, curve[i + 1]);
      }
      line.lineTo(strip.x + column / devicePixelRatio, this.stripY(most));
      line.lineTo(strip.x + (column + 1) / devicePixelRatio, this.stripY(most));
    }
    const area = new Path2D(line);
    area.lineTo(strip.x + strip.width, strip.y + strip.height);
    area.lineTo(strip.x, strip.y + strip.height);
    const fade = g.createLinearGradient(0, strip.y, 0, strip.y + strip.height);
    fade.addColorStop(0, `${this.ink("accent")}60`);
    fade.addColorStop(1, `${this.ink("accent")}14`);
    g.fillStyle = fade;
    g.fill(area);
    g.strokeStyle = this.ink("accent");
    g.lineWidth = 1.25;
    g.lineJoin = "round";
    g.stroke(line);
    g.fillStyle = this.ink("line");
    g.fillRect(strip.x, strip.y + strip.height, strip.width, 1);
  }

  rule(g, x1, y1, x2, y2, colour, dash = []) {
    g.beginPath();
    g.moveTo(Math.round(x1) + 0.5, Math.round(y1) + 0.5);
    g.lineTo(Math.round(x2) + 0.5, Math.round(y2) + 0.5);
    g.lineWidth = 1;
    g.strokeStyle = this.ink(colour);
    g.setLineDash(dash);
    g.stroke();
  }

  drawMarks(g) {
    const { box, strip, plan } = this;
    const right = box.x + box.width;
    // A false `dash` leaves the line out, and a false `label` the text.
    const level = (address, colour, dash, label) => {
      const y = this.toY(address);
      if (y < box.y || y > box.y + box.height) return;
      if (dash) this.rule(g, box.x, y, right, y, colour, dash);
      if (!label) return;
      const width = g.measureText(label).width + 8;
      g.fillStyle = this.ink("card");
      g.fillRect(right - width, y - 16, width, 15);
      g.fillStyle = this.ink(colour);
      g.textAlign = "right";
      g.fillText(label, right - 4, y - 8);
    };
    const apart = Math.abs(this.toY(plan.capacity) - this.toY(plan.arena)) > 16;
    const arenaLabel = (apart || !plan.capacity) && `${plan.noun} ${size(plan.arena)}`;
    level(plan.arena, "soft", plan.arena > plan.bound && [], arenaLabel);
    level(plan.bound, "ink", [5, 4]);
    if (plan.capacity) level(plan.capacity, "limit", [], `capacity ${size(plan.capacity)}`);
    this.rule(g, box.x, this.stripY(plan.bound), right, this.stripY(plan.bound), "soft", [5, 4]);
    const mark = (step, colour, label) => {
      const x = this.toX(step + 0.5);
      if (x < box.x || x > right) return;
      this.rule(g, x, box.y - 4, x, strip.y + strip.height, colour, [2, 3]);
      g.fillStyle = this.ink(colour);
      g.beginPath();
      g.arc(Math.round(x) + 0.5, this.stripY(plan.liveBytes(step)), 3.5, 0, 2 * Math.PI);
      g.fill();
      g.textAlign = "center";
      g.fillText(label, clamp(x, box.x + 14, right - 110), box.y - 14);
    };
    if (plan.bound) mark(plan.peak, "peak", "peak");
    if (this.step !== plan.peak) mark(this.step, "accent", "");
  }

  // Outlines the buffer and marks the step under the pointer, without redrawing the rest.
  point(index = -1, step = undefined) {
    const { box, strip } = this;
    if (!box) return;
    const g = this.overlay.getContext("2d");
    g.clearRect(0, 0, this.element.clientWidth, this.element.clientHeight);
    g.save();
    g.beginPath();
    g.rect(box.x - 2, box.y - 2, box.width + 4, strip.y + strip.height - box.y + 2);
    g.clip();
    if (step !== undefined) {
      const x = this.toX(step + 0.5);
      this.rule(g, x, strip.y, x, strip.y + strip.height, "soft");
    }
    g.beginPath();
    g.rect(box.x - 2, box.y - 2, box.width + 4, box.height + 4);
    g.clip();
    g.setLineDash([]);
    g.strokeStyle = this.ink("ink");
    g.lineWidth = 2;
    for (const outlined of [this.selected, index].filter((i) => i >= 0)) {
      const { lower, upper, offset, bytes } = this.plan.buffer(outlined);
      const [left, right] = [lower, upper].map((s) => clamp(this.toX(s), -9, 1e5));
      const [bottom, top] = [offset, offset + bytes].map((a) => clamp(this.toY(a), -9, 1e5));
      g.strokeRect(left, top, Math.max(right - left - 1, 1), Math.max(bottom - top, 1));
    }
    g.restore();
  }
}
