import { z } from 'zod';
import type { Scenery, Shape } from '../../core/domain.js';

const number = z.number();
const placed = z.object({ colour: z.string(), x: number, y: number });
const shape: z.ZodType<Shape> = z.discriminatedUnion('kind', [
  placed.extend({ kind: z.literal('rect'), width: number, height: number, angle: number.optional() }),
  placed.extend({ kind: z.literal('circle'), radius: number }),
  z.object({ kind: z.literal('line'), colour: z.string(), points: z.array(z.tuple([number, number])), width: number }),
]);
const scenery: z.ZodType<Scenery> = z.object({
  width: number.positive(),
  height: number.positive(),
  follow: number.positive().optional(),
  shapes: z.array(shape),
});

/** The fields of anything that the dashboard plays. */
export const pictures = { scenery, frames: z.array(z.array(shape)) };
