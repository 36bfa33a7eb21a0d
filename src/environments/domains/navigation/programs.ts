export const policy = `// A potential field: the goal attracts, and near walls repel and lead it along their edges.
const RANGE = 20;
const REPULSION = 1.5;
const SWIRL = 1;
const MOMENTUM = 0.3;
const PATIENCE = 20;
const PATIENCE_GROWTH = 1.5;
let last = [0, 0];
let side = 1;
let nearest = Infinity;
let waited = 0;
let patience = PATIENCE;

function act({ x, y, blocked }, { goal, walls, radius, speed }) {
  const distance = Math.hypot(goal.x - x, goal.y - y);
  if (distance <= speed) return [(goal.x - x) / speed, (goal.y - y) / speed];
  // With no headway for a while, it goes round the other way, and for longer.
  if (distance < nearest) [nearest, waited] = [distance, 0];
  else if (++waited > patience) [side, waited, patience] = [-side, 0, patience * PATIENCE_GROWTH];

  let dx = (goal.x - x) / distance + MOMENTUM * last[0];
  let dy = (goal.y - y) / distance + MOMENTUM * last[1];
  const range = Math.min(RANGE, distance);
  const reach = range + radius;
  for (const wall of walls) {
    if (x < wall.x - reach || x > wall.x + wall.width + reach) continue;
    const awayX = x - Math.max(wall.x, Math.min(x, wall.x + wall.width));
    const awayY = y - Math.max(wall.y, Math.min(y, wall.y + wall.height));
    const gap = Math.hypot(awayX, awayY);
    if (gap > reach) continue;
    const push = (reach - gap) / range / gap;
    dx += push * (REPULSION * awayX - side * SWIRL * awayY);
    dy += push * (REPULSION * awayY + side * SWIRL * awayX);
  }
  if (blocked) [dx, dy] = [Math.random() - 0.5, Math.random() - 0.5];
  const length = Math.hypot(dx, dy) || 1;
  last = [dx / length, dy / length];
  return last;
}
`;

export const builder = `// Bars at random between the start and the goal. Some have a hook at one end.
const WIDTH = 320;
const HEIGHT = 240;
const BARS = 3;
const LENGTH = 50;
const THICKNESS = 12;
const UPRIGHT_SHARE = 0.6;
const HOOK_SHARE = 0.2;
const HOOK_LENGTH = 30;

function build() {
  const between = (low, high) => Math.round(low + Math.random() * (high - low));
  const width = Math.max(200, Math.min(WIDTH, 500));
  const height = Math.max(120, Math.min(HEIGHT, 400));
  const walls = [];
  for (let bars = Math.min(Math.floor(BARS + Math.random()), 30); bars > 0; bars--) {
    const length = between(LENGTH / 2, LENGTH * 1.5);
    const upright = Math.random() < UPRIGHT_SHARE;
    const [across, down] = upright ? [THICKNESS, length] : [length, THICKNESS];
    const [x, y] = [between(50, width - 50 - across), between(-down / 2, height - down / 2)];
    walls.push({ x, y, width: across, height: down });
    if (upright && Math.random() < HOOK_SHARE) {
      const end = Math.random() < 0.5 ? y : y + down - THICKNESS;
      walls.push({ x: x - HOOK_LENGTH, y: end, width: HOOK_LENGTH, height: THICKNESS });
    }
  }
  const start = { x: 20, y: between(20, height - 20) };
  return { width, height, start, goal: { x: width - 20, y: between(20, height - 20) }, walls };
}
`;
