// One orthographic camera for all hearts on the stage, which is what links them.
import { Matrix4, OrthographicCamera, Quaternion, Vector3 } from "./vendor/three.js";

const RADIANS_PER_PX = 0.008;
const ZOOM_RANGE = [0.5, 12];

export class Camera extends OrthographicCamera {
  frame(centre, radius) {
    Object.assign(this, { centre: new Vector3(...centre), radius, near: 0, far: 6 * radius });
  }

  /** `into` points into the screen. */
  face({ into, up }) {
    const turn = new Matrix4().lookAt(new Vector3(), new Vector3(...into), new Vector3(...up));
    this.quaternion.setFromRotationMatrix(turn);
    this.target = this.centre.clone();
    this.zoom = 1;
  }

  turn(rightPx, downPx) {
    const axis = new Vector3(-downPx, -rightPx, 0);
    const angle = axis.length() * RADIANS_PER_PX;
    if (angle) this.quaternion.multiply(new Quaternion().setFromAxisAngle(axis.normalize(), angle)).normalize();
  }

  slide(rightPx, downPx) {
    const step = new Vector3(-rightPx, downPx, 0).applyQuaternion(this.quaternion);
    this.target.addScaledVector(step, this.mmPerPx).sub(this.centre).clampLength(0, this.radius).add(this.centre);
  }

  magnify(factor) {
    this.zoom = Math.min(Math.max(this.zoom * factor, ZOOM_RANGE[0]), ZOOM_RANGE[1]);
  }

  /** Fits the heart into a panel, clear of the title and legend that take `marginPx` above and below. */
  fit(width, height, marginPx) {
    const scale = (2 * this.radius) / Math.max(Math.min(width, height - 2 * marginPx), 1);
    this.left = -(this.right = (scale * width) / 2);
    this.bottom = -(this.top = (scale * height) / 2);
    this.mmPerPx = scale / this.zoom;
    this.position.set(0, 0, 3 * this.radius).applyQuaternion(this.quaternion).add(this.target);
    this.updateProjectionMatrix();
    this.updateMatrixWorld();
  }
}
