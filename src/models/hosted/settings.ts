// What a user may choose about a hosted model. A run's settings include these.
import { z } from 'zod';

/** A request is built around these fields, and each has a setting of its own where it may change. */
const OWN_FIELDS = ['model', 'messages', 'tools', 'stream', 'max_tokens', 'max_completion_tokens'];

export const hostedSettings = z.object({
  reasoningTokens: z
    .int()
    .min(0)
    .default(25_000)
    .describe('Added to the limit on a reply, once a hosted model is seen to reason'),
  requestSeconds: z.number().positive().max(86_400).default(600).describe('Time for one request to a hosted model'),
  extraBody: z
    .record(z.string(), z.json())
    .refine((body) => !OWN_FIELDS.some((field) => field in body), `It may not hold ${OWN_FIELDS.join(', ')}`)
    .default({})
    .describe('JSON fields for every request to an openai: model, such as {"reasoning_effort":"low"}'),
  textTools: z.boolean().default(false).describe('Describe tools in the prompt, for an openai: model that takes none'),
});

export type GivenHostedSettings = z.input<typeof hostedSettings>;
