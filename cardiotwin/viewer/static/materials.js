// How a value becomes a colour. `report/raster.py` draws the same maps without a browser.
import { DataTexture, DoubleSide, ShaderMaterial } from "./vendor/three.js";

const COLOUR = `
  uniform sampler2D palette;
  uniform float low, high, ratio;
  const vec3 NO_VALUE = vec3(0.52, 0.54, 0.57);
  vec3 colourOf(float value) { return texture2D(palette, vec2((value - low) / (high - low), 0.5)).rgb; }`;

const WALL = {
  vertexShader: `
    attribute float value, known, rim, zone, recovered;
    varying vec4 fields;
    varying float inside;
    varying vec3 facing;
    void main() {
      fields = vec4(value * known, known, zone, recovered * known);
      inside = rim;
      facing = normalMatrix * normal;
      gl_Position = projectionMatrix * modelViewMatrix * vec4(position, 1.0);
    }`,
  fragmentShader: `${COLOUR}
    uniform float band, now;
    varying vec4 fields;
    varying float inside;
    varying vec3 facing;
    float onLine(float level) {
      float pixels = (abs(fract(level + 0.5) - 0.5) + 1e-4) / max(fwidth(level), 1e-5);  // a plateau is no line
      return 1.0 - smoothstep(0.3, 1.2, pixels);
    }
    void main() {
      float known = max(fields.y, 1e-5), value = fields.x / known;  // corners without a value do not count
      vec3 colour = colourOf(value);
      if (band > 0.0) colour *= 1.0 - 0.45 * onLine((value - low) / band);
      if (now >= 0.0) {
        float since = now - value, excited = step(0.0, since) * smoothstep(0.0, 25.0, fields.w / known - now);
        colour = mix(vec3(0.24, 0.32, 0.47), mix(vec3(1.0), colour, smoothstep(2.0, 9.0, since)), excited);
      }
      if (fields.z > 0.0 && mod((gl_FragCoord.x + gl_FragCoord.y) / ratio, 8.0) < 3.0) colour = vec3(1.0);
      if (inside < 0.5) colour = NO_VALUE;
      float light = abs(dot(normalize(facing), normalize(vec3(-0.25, 0.35, 1.0))));
      gl_FragColor = vec4(colour * (0.42 + 0.58 * light) + 0.1 * pow(light, 40.0), 1.0);
    }`,
};

// The kinds are those of `report/panels.py`: a disc, a ring, a square and a diamond.
const DOTS = {
  vertexShader: `${COLOUR}
    uniform float size;
    attribute float value, known, kind;
    varying vec3 colour, rim;
    varying float shape;
    void main() {
      shape = kind;
      colour = kind == 1.0 || kind == 3.0 ? vec3(1.0) : known > 0.5 ? colourOf(value) : vec3(0.1);
      rim = vec3(known > 0.5 || kind == 1.0 ? 0.0 : 1.0);
      vec4 seen = modelViewMatrix * vec4(position, 1.0);
      seen.z += 2.5;  // mm towards the eye, or the wall would hide half of each dot
      gl_Position = projectionMatrix * seen;
      gl_PointSize = size * ratio * (kind == 3.0 ? 1.3 : 1.0);
    }`,
  fragmentShader: `
    varying vec3 colour, rim;
    varying float shape;
    void main() {
      vec2 away = abs(2.0 * gl_PointCoord - 1.0);
      float radius = shape > 2.5 ? away.x + away.y : shape > 1.5 ? max(away.x, away.y) : length(away);
      if (radius > 1.0 || (abs(shape - 1.0) < 0.5 && radius < 0.45)) discard;
      gl_FragColor = vec4(radius > 0.72 ? rim : colour, 1.0);
    }`,
};

/** The two materials of one heart, which share its scale. */
export function makeMaterials() {
  const names = ["palette", "low", "high", "band", "now", "size", "ratio"];
  const uniforms = Object.fromEntries(names.map((name) => [name, { value: null }]));
  const wall = new ShaderMaterial({ ...WALL, uniforms, side: DoubleSide });
  return { uniforms, wall, dots: new ShaderMaterial({ ...DOTS, uniforms }) };
}

export function setScale(uniforms, { colours, low, high, band }) {
  const bytes = colours.flatMap((hex) => [1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16)).concat(255));
  uniforms.palette.value?.dispose();
  uniforms.palette.value = Object.assign(new DataTexture(Uint8Array.from(bytes), colours.length), { needsUpdate: true });
  for (const [name, value] of Object.entries({ low, high, band })) uniforms[name].value = value;
}
