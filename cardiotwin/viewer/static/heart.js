// One panel of the stage: a heart with its map, electrodes, pins, title and legend.
import { makeMaterials, setScale } from "./materials.js";
import { decode, element } from "./page.js";
import { BufferAttribute, BufferGeometry, Mesh, Points, Raycaster, Scene, Vector2, Vector3 } from "./vendor/three.js";

const HIDDEN_BEHIND_MM = 4;
const DOT_REACH_PX = 7;

export class Heart {
  constructor(camera) {
    const { uniforms, wall, dots } = makeMaterials();
    Object.assign(this, { camera, uniforms, wall: new Mesh(undefined, wall), dots: new Points(undefined, dots) });
    this.dots.frustumCulled = false;
    this.scene = new Scene().add(this.wall, this.dots);
    this.element = element("div", { className: "panel" });
  }

  /** `shape` holds the position, normal and index arrays that all panels share. */
  show(shape, panel) {
    const values = decode(panel.values);
    const optional = (base64) => (base64 ? decode(base64) : new Float32Array(values.length));
    const fields = { zone: optional(panel.zones), recovered: optional(panel.recovered), rim: rimOf(values, shape.index) };
    replaceGeometry(this.wall, shape.position, values, fields);
    this.wall.geometry.setAttribute("normal", new BufferAttribute(shape.normal, 3));
    this.wall.geometry.setIndex(new BufferAttribute(shape.index, 1));
    replaceGeometry(this.dots, decode(panel.dots.points), decode(panel.dots.values), { kind: decode(panel.dots.kinds) });
    setScale(this.uniforms, panel.scale);
    this.uniforms.size.value = panel.dots.labels.length > 300 ? 9 : 13;
    this.dotLabels = panel.dots.labels;
    this.pins = panel.pins.map(({ point, label, kind }) => ({
      point: new Vector3(...point),
      element: element("div", { className: `pin ${kind}` }, label),
    }));
    const heading = element("header", {}, element("b", {}, panel.title), element("span", {}, panel.subtitle));
    const legend = element("footer", { innerHTML: panel.legend }); // escaped by its template
    this.element.replaceChildren(...this.pins.map((pin) => pin.element), heading, legend);
  }

  /** The nearest crossing of the wall at a place on the panel, which runs from -1 to 1 each way. */
  hit({ x, y }) {
    const caster = new Raycaster();
    caster.setFromCamera(new Vector2(x, y), this.camera);
    return caster.intersectObject(this.wall)[0];
  }

  /** The label of an electrode that is drawn at a hit. */
  dotAt(hit) {
    const seen = (point) => point.applyMatrix4(this.camera.matrixWorldInverse);
    const [here, dot, positions] = [seen(hit.point.clone()), new Vector3(), this.dots.geometry.attributes.position];
    return this.dotLabels.find((_, index) => {
      const { x, y, z } = seen(dot.fromBufferAttribute(positions, index)).sub(here);
      return Math.hypot(x, y) < DOT_REACH_PX * this.camera.mmPerPx && z > -HIDDEN_BEHIND_MM;
    });
  }

  /** Finding which pins the wall hides costs a ray each, so it waits until the heart is still. */
  placePins(still) {
    for (const { point, element: pin } of this.pins) {
      const place = point.clone().project(this.camera);
      Object.assign(pin.style, { left: `${50 + 50 * place.x}%`, top: `${50 - 50 * place.y}%` });
      if (!still) continue;
      const gap = this.hit(place)?.point.sub(point).applyQuaternion(this.camera.quaternion.clone().invert());
      pin.classList.toggle("behind", gap?.z > HIDDEN_BEHIND_MM);
    }
  }
}

/** Above a half exactly at the nodes that have a value, and graded so that the edge of a grey area has no teeth. */
function rimOf(values, index) {
  const known = values.map(Number.isFinite);
  const [around, count] = [new Float32Array(known.length), new Float32Array(known.length)];
  for (let first = 0; first < index.length; first += 3) {
    const total = known[index[first]] + known[index[first + 1]] + known[index[first + 2]];
    for (let corner = first; corner < first + 3; corner++) {
      around[index[corner]] += total;
      count[index[corner]] += 3;
    }
  }
  return known.map((own, node) => (own ? Math.max : Math.min)(around[node] / count[node], own ? 0.56 : 0.44));
}

function replaceGeometry(object, position, values, fields) {
  const known = values.map(Number.isFinite);
  object.geometry.dispose();
  object.geometry = new BufferGeometry().setAttribute("position", new BufferAttribute(position, 3));
  for (const [name, array] of Object.entries({ ...fields, value: values, known })) {
    const finite = array.map((value) => (Number.isFinite(value) ? value : 0));
    object.geometry.setAttribute(name, new BufferAttribute(finite, 1));
  }
}
