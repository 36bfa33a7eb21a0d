// Gymnasium's LunarLander-v3, with a simulated pilot who can take over.
//   seasoned train iddqn examples/lunar-lander.ts
import { gymnasium } from 'seasoned';

const [IDLE, TILT_LEFT, MAIN_ENGINE, TILT_RIGHT] = [0, 1, 2, 3];
const within = (limit: number, value: number): number => Math.max(-limit, Math.min(value, limit));

export default gymnasium('LunarLander-v3', {
  /** The pilot leans towards the pad, sinks more slowly near the ground, and steps in when far from either aim. */
  advise([x = 0, height = 0, drift = 0, climb = 0, angle = 0, spin = 0, leftLeg, rightLeg]) {
    if (leftLeg || rightLeg) return { action: climb < -0.15 ? MAIN_ENGINE : IDLE, isUrgent: false };
    const turn = within(0.35, 1.2 * drift + 0.6 * x) - angle - 1.2 * spin;
    const lift = -0.1 - 0.6 * Math.max(height - Math.abs(x), 0) - climb;
    const tilt = Math.abs(turn) < 0.08 ? IDLE : turn > 0 ? TILT_LEFT : TILT_RIGHT;
    const action = lift > 0 && lift > Math.abs(turn) / 2 ? MAIN_ENGINE : tilt;
    return { action, isUrgent: Math.abs(turn) > 0.4 || Math.abs(lift) > 0.3 };
  },
});
