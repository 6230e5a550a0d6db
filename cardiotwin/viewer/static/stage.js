// Linked hearts in one canvas. The stage outlives Streamlit's reruns, so the camera stays, and draws only on a change.
import { Camera } from "./camera.js";
import { Heart } from "./heart.js";
import { decode, element } from "./page.js";
import { Player } from "./player.js";
import { BufferAttribute, BufferGeometry, WebGLRenderer } from "./vendor/three.js";

const CLICK_SLIP_PX = 4;
const MARGIN_PX = 44;
const STILL_AFTER_MS = 120;
const ARROWS = { ArrowLeft: [-20, 0], ArrowRight: [20, 0], ArrowUp: [0, -20], ArrowDown: [0, 20] };

let stage;

export default function show({ data, parentElement, setTriggerValue }) {
  const graphics = stage ? null : graphicsName();
  if (!stage && !graphics) {
    const text = "This browser has no WebGL 2, so it cannot draw the heart. Turn on its graphics acceleration. ";
    parentElement.replaceChildren(element("p", { className: "notice warning" }, text, "Export has the maps too."));
    return;
  }
  stage ??= new Stage(/swiftshader|llvmpipe|basic render/i.test(graphics));
  if (stage.element.parentNode !== parentElement) parentElement.append(stage.element);
  stage.show(data, (click) => setTriggerValue("click", click));
}

class Stage {
  camera = new Camera();
  hearts = [];
  pool = []; // hearts are kept, as their shaders take a while to compile

  /** Without a graphics card, smooth edges would halve the frame rate. */
  constructor(inSoftware) {
    this.renderer = new WebGLRenderer({ antialias: !inSoftware });
    this.renderer.setClearColor("#04060a");
    this.pixelRatio = () => Math.min(devicePixelRatio, inSoftware ? 1 : 2);
    this.renderer.setScissorTest(true);
    this.canvas = Object.assign(this.renderer.domElement, { tabIndex: 0, ariaLabel: "Heart; arrow keys turn it" });
    this.player = new Player(() => this.redraw());
    this.panels = element("div", { className: "panels" });
    this.views = element("div", { className: "views" });
    this.hint = element("span", { className: "hint" });
    this.tip = element("div", { className: "tip", hidden: true });
    this.element = element(
      "div",
      { className: "stage" },
      element("div", { className: "bar" }, this.views, this.hint),
      element("div", { className: "scene" }, this.canvas, this.panels, this.tip),
      this.player.element,
    );
    this.listen();
    new ResizeObserver(() => this.redraw()).observe(this.canvas);
  }

  show(data, onClick) {
    const { camera, data: earlier } = this;
    Object.assign(this, { data, onClick });
    if (data.surface.id !== earlier?.surface.id) this.shape = shapeOf(data.surface);
    this.element.dataset.surface = data.surface.id;
    camera.frame(data.centre, data.radius);
    if (data.facing.id !== earlier?.facing.id) camera.face(data.facing);
    this.hearts = data.panels.map((_, index) => (this.pool[index] ??= new Heart(camera)));
    this.hearts.forEach((heart, index) => heart.show(this.shape, data.panels[index]));
    this.panels.replaceChildren(...this.hearts.map((heart) => heart.element));
    const turnTo = (view) => () => (camera.face(view), this.redraw());
    this.views.replaceChildren(...data.views.map((view) => element("button", { onclick: turnTo(view) }, view.name)));
    this.readouts = data.readouts.map((readout) => ({ ...readout, values: decode(readout.values) }));
    this.hint.textContent = data.hint;
    this.canvas.style.cursor = data.clickable ? "crosshair" : "grab";
    this.tip.hidden = true;
    this.player.load(data.beat);
    this.redraw();
  }

  redraw() {
    this.frame ??= requestAnimationFrame(() => {
      this.frame = null;
      if (this.canvas.clientWidth) this.draw();
    });
  }

  draw() {
    const { renderer, hearts } = this;
    const [width, height] = [this.canvas.clientWidth, this.canvas.clientHeight];
    const size = [width, height, this.pixelRatio()];
    if (`${size}` !== `${this.size}`) renderer.setDrawingBufferSize(...(this.size = size));
    const each = width / hearts.length;
    this.camera.fit(each, height, MARGIN_PX);
    hearts.forEach((heart, index) => {
      heart.uniforms.now.value = this.player.now;
      heart.uniforms.ratio.value = renderer.getPixelRatio();
      renderer.setViewport(index * each, 0, each, height);
      renderer.setScissor(index * each, 0, each, height);
      renderer.render(heart.scene, this.camera);
      heart.placePins(false);
    });
    this.element.dataset.frames = renderer.info.render.frame;
    clearTimeout(this.settling);
    this.settling = setTimeout(() => hearts.forEach((heart) => heart.placePins(true)), STILL_AFTER_MS);
  }

  listen() {
    const { canvas, camera } = this;
    let drag;
    canvas.oncontextmenu = (event) => event.preventDefault();
    canvas.onpointerdown = (event) => {
      canvas.setPointerCapture(event.pointerId);
      drag = { x: event.clientX, y: event.clientY, moved: false };
    };
    canvas.onpointermove = (event) => {
      if (!drag) return this.hover(event);
      const step = [event.clientX - drag.x, event.clientY - drag.y];
      if (!drag.moved && Math.hypot(...step) < CLICK_SLIP_PX) return;
      drag = { x: event.clientX, y: event.clientY, moved: true };
      event.buttons === 1 && !event.ctrlKey ? camera.turn(...step) : camera.slide(...step);
      this.tip.hidden = true;
      this.redraw();
    };
    canvas.onpointerup = (event) => {
      const hit = drag && !drag.moved && event.button === 0 && this.data.clickable && this.pick(event).hit;
      if (hit) this.onClick({ point: hit.point.toArray(), shift: event.shiftKey, alt: event.altKey });
      drag = null;
    };
    canvas.onpointercancel = () => (drag = null);
    canvas.onpointerleave = () => (this.tip.hidden = true);
    canvas.onwheel = (event) => {
      event.preventDefault();
      camera.magnify(Math.exp(-event.deltaY / 600));
      this.redraw();
    };
    canvas.onkeydown = (event) => {
      if (!ARROWS[event.key]) return;
      event.preventDefault();
      camera.turn(...ARROWS[event.key]);
      this.redraw();
    };
    canvas.addEventListener("webglcontextrestored", () => this.redraw());
  }

  pick({ offsetX, offsetY }) {
    const across = (this.hearts.length * offsetX) / this.canvas.clientWidth;
    const heart = this.hearts[Math.floor(across)];
    return { heart, hit: heart?.hit({ x: 2 * (across % 1) - 1, y: 1 - (2 * offsetY) / this.canvas.clientHeight }) };
  }

  hover(event) {
    const { heart, hit } = this.pick(event);
    this.tip.hidden = !hit;
    if (!hit) return;
    const rows = this.readouts.map(({ name, unit, digits, values }) => {
      const value = valueAt(hit, values);
      const text = Number.isFinite(value) ? `${value.toFixed(digits)} ${unit}` : "none";
      return element("div", {}, element("span", {}, name), element("b", {}, text));
    });
    const electrode = heart.dotAt(hit);
    this.tip.replaceChildren(...(electrode ? [element("p", {}, electrode)] : []), ...rows);
    this.tip.hidden = !this.tip.childElementCount;
    const left = Math.min(event.offsetX + 16, this.canvas.clientWidth - this.tip.offsetWidth - 4);
    const top = Math.min(event.offsetY + 16, this.canvas.clientHeight - this.tip.offsetHeight - 4);
    Object.assign(this.tip.style, { left: `${left}px`, top: `${top}px` });
  }
}

/** Undefined where there is no WebGL 2. */
function graphicsName() {
  const gl = element("canvas", {}).getContext("webgl2");
  const name = gl?.getParameter(gl.getExtension("WEBGL_debug_renderer_info")?.UNMASKED_RENDERER_WEBGL ?? gl.RENDERER);
  gl?.getExtension("WEBGL_lose_context")?.loseContext();
  return name;
}

function shapeOf(surface) {
  const [position, index] = [decode(surface.points), decode(surface.triangles, Uint32Array)];
  const geometry = new BufferGeometry().setAttribute("position", new BufferAttribute(position, 3));
  geometry.setIndex(new BufferAttribute(index, 1)).computeVertexNormals();
  return { position, index, normal: geometry.attributes.normal.array };
}

/** As the wall is drawn: from the corners that have a value, if they weigh half or more. */
function valueAt({ face, barycoord }, values) {
  let [total, weight] = [0, 0];
  [face.a, face.b, face.c].forEach((corner, index) => {
    const share = Number.isFinite(values[corner]) ? barycoord.getComponent(index) : 0;
    if (share) [total, weight] = [total + share * values[corner], weight + share];
  });
  return weight < 0.5 ? NaN : total / weight;
}
