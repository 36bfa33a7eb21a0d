// A domain: a world in which evolved programs play levels that other programs build.
import type { StandardSchemaV1 } from '@standard-schema/spec';
import type { Random } from './random.js';

/** Part of a picture, with y pointing down. A rectangle's `x` and `y` are its centre, and `angle` is in radians. */
type Figure = { colour: string } & (
  | { kind: 'rect'; x: number; y: number; width: number; height: number; angle?: number }
  | { kind: 'circle'; x: number; y: number; radius: number }
  | { kind: 'line'; points: [x: number, y: number][]; width: number }
);

/** A rendered frame, as a PNG in base64. It is drawn in the box from (0, 0) to (width, height). */
export type Shape = Figure | { kind: 'image'; png: string; width: number; height: number };

/** What does not move. It is drawn in the box from (0, 0) to (width, height). */
export interface Scenery {
  width: number;
  height: number;
  shapes: Shape[];
  /** Shows only a square of this side, around the last shape of each frame, turned so that it points up. */
  follow?: number;
}

export const WON = 'won';

/** One episode of a level. The same actions must always lead to the same ending. */
export interface Simulation<Action = unknown> {
  /** What the policy is told once, as JSON. */
  map: unknown;
  /** Past this many actions, the episode is lost. */
  maxSteps: number;
  /** What the policy is told before each action, as JSON. */
  observe(): unknown;
  /** Returns `'won'`, or a few words on why the episode is lost, or nothing while it goes on. */
  step(action: Action): string | undefined;
  /** How near it has come to winning, from 0 to 1. It decides between policies that win equally often. */
  progress?(): number;
  /** With these two, the dashboard plays replays. */
  scenery?(): Scenery;
  draw?(): Shape[];
}

/** A world for programs. A policy defines `act(now, map)`, and a builder defines `build()`, which returns a level. */
export interface Domain<Level = unknown, Action = unknown> {
  name: string;
  description?: string;
  /** `import.meta.url` of the file whose default export this is. Each worker thread loads that file. */
  file: string;
  /** For the model that writes programs: how the world works, what `act` gets and returns, and what a level holds. */
  guide: { rules: string; policy: string; level: string };
  /** The programs that evolution starts from, in JavaScript or TypeScript. */
  first: { policy: string; builder: string };
  /** Schemas, from Zod for example, for what the two programs return. */
  level: StandardSchemaV1<unknown, Level>;
  action: StandardSchemaV1<unknown, Action>;
  start(level: Level): Simulation<Action>;
  /** Actions that win the level, if it finds any. They are played before they are believed. */
  solve(level: Level): Action[] | undefined;
  /** Kinds of level that no builder is shown. Each is drawn from with fixed seeds, to make the held-out tasks. */
  unseen: Record<string, (random: Random) => Level>;
}
