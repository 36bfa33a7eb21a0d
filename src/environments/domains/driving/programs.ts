export const policy = `// Follows its lane, slows for bends, stops for what is in its way, and passes parked cars.
const CRUISE = 11;
const CORNERING = 4;
const BRAKING = 4.5;
const MARGIN = 3;
const SPEED_GAIN = 0.6;
const OFFSET_GAIN = 0.15;
const HEADING_GAIN = 1.2;
const WALKER_BAND = 3;
const PASS_FROM = 20;
const PASS_CLEARANCE = 40;

// The speed from which it can slow to the final one within the distance.
const approach = (distance, final) => Math.sqrt(final * final + 2 * BRAKING * Math.max(distance - MARGIN, 0));
const cornering = (bend) => Math.sqrt(CORNERING / Math.abs(bend));

function act({ speed, offset, heading, bend, nextBend, light, ahead, oncoming, walkers }) {
  let limit = Math.min(CRUISE, cornering(bend));
  if (nextBend) limit = Math.min(limit, approach(nextBend.distance, cornering(nextBend.bend)));
  if (light && light.colour !== 'green') limit = Math.min(limit, approach(light.distance, 0));
  for (const walker of walkers) {
    if (Math.abs(walker.offset - offset) < WALKER_BAND) limit = Math.min(limit, approach(walker.distance, 0));
  }
  const isClear = !oncoming || oncoming.distance > PASS_CLEARANCE;
  const passes = ahead && ahead.parked && ahead.distance < PASS_FROM && (isClear || offset > 2);
  if (ahead && !passes) limit = Math.min(limit, approach(ahead.distance - (ahead.parked ? 6 : 0), ahead.speed));

  const steer = bend * 5.4 + OFFSET_GAIN * ((passes ? 4 : 0) - offset) - HEADING_GAIN * heading;
  const push = SPEED_GAIN * (limit - speed);
  return { steer, throttle: Math.max(push, 0), brake: Math.max(-push, 0) };
}
`;

export const builder = `// A winding road with hazards at random places. Counts may be fractions.
const LENGTH = 180;
const BEND = 0.02;
const LIGHTS = 0.5;
const WALKERS = 0.5;
const WALKER_NOTICE = 35;
const WALKER_SPEED = 1.2;
const LEADERS = 0.5;
const STOPPING_SHARE = 0.3;
const PARKED = 0.2;
const ONCOMING = 1;

function build() {
  const between = (low, high) => Math.round((low + Math.random() * (high - low)) * 1000) / 1000;
  const around = (value, low, high) => Math.max(low, Math.min(between(value * 0.6, value * 1.4), high));
  const some = (count, make) => Array.from({ length: Math.min(Math.floor(count + Math.random()), 6) }, make);
  const length = around(LENGTH, 100, 250);
  const place = () => between(30, length - 10);
  const road = [];
  for (let total = 0; total < length; total += road.at(-1).length) {
    const bend = road.length % 2 ? around(BEND, 0, 0.08) * (Math.random() < 0.5 ? 1 : -1) : 0;
    road.push({ length: between(20, 50), bend });
  }
  const stop = () => (Math.random() < STOPPING_SHARE ? { after: between(20, 100), seconds: between(1, 6) } : undefined);
  return {
    road,
    lights: some(LIGHTS, () => ({ at: place(), green: between(6, 14), red: between(3, 8), phase: between(0, 24) })),
    walkers: some(WALKERS, () => ({
      at: place(),
      from: Math.random() < 0.5 ? 'left' : 'right',
      speed: around(WALKER_SPEED, 0.5, 4),
      notice: around(WALKER_NOTICE, 5, 60),
    })),
    cars: [
      ...some(LEADERS, () => ({ at: place(), speed: between(5, 9), stop: stop() })),
      ...some(PARKED, () => ({ at: place(), speed: 0 })),
      ...some(ONCOMING, () => ({ at: place(), speed: between(6, 12), oncoming: true })),
    ],
  };
}
`;
