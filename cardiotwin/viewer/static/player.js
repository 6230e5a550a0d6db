// Plays and scrubs a beat. `now` is the time shown in ms, or -1 for the whole map.
import { element } from "./page.js";

const SLOW_MOTION = 12;

export class Player {
  now = -1;

  constructor(onChange) {
    this.onChange = onChange;
    this.button = element("button", { onclick: () => (this.playing ? this.seek(this.now) : this.play()) }, "Play");
    this.slider = element("input", { type: "range", value: 0, ariaLabel: "Time since the stimulus" });
    this.slider.oninput = () => this.seek(this.slider.valueAsNumber);
    this.clock = element("output", {});
    this.whole = element("button", { onclick: () => this.seek(-1), disabled: true }, "Whole map");
    this.element = element("div", { className: "player" }, this.button, this.slider, this.clock, this.whole);
  }

  /** A new beat starts as its whole map. */
  load(beat) {
    this.element.hidden = !beat;
    if (beat?.id === this.beat?.id) return;
    this.beat = beat;
    this.slider.max = Math.ceil(beat?.end ?? 0);
    this.seek(-1);
  }

  play() {
    const [from, started] = [this.now < this.beat.end ? Math.max(this.now, 0) : 0, performance.now()];
    const advance = () => {
      const now = from + (performance.now() - started) / SLOW_MOTION;
      now < this.beat.end && this.element.isConnected ? this.seek(now, advance) : this.seek(-1);
    };
    advance();
  }

  seek(now, next) {
    cancelAnimationFrame(this.playing);
    this.playing = next && requestAnimationFrame(next);
    this.now = now;
    this.slider.value = Math.max(now, 0);
    this.clock.value = now < 0 ? "" : `${now.toFixed(0)} ms`;
    this.button.textContent = next ? "Pause" : "Play";
    this.whole.disabled = now < 0;
    this.onChange();
  }
}
