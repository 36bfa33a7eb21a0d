// What a run says that it learnt. `serve`, `export`, `eval --run` and the dashboard go by this, and know no method.
import { z } from 'zod';

/** A name in the folder that the learner's `save` is given. */
const file = z.string().regex(/^\w[\w.-]*$/, 'must be the name of a file, with no folder');
const settings = z.record(z.string(), z.unknown());

const memory = z.strictObject({
  kind: z.literal('memory'),
  file,
  /** The embedder's name. Default `all-MiniLM-L6-v2`. */
  embedder: z.string().optional(),
  /** The memory's own settings, under which it shows what it showed in the run. */
  settings: settings.optional(),
  redact: z.boolean().optional(),
  /** How a lesson is shown, with `{lesson}`, in place of the memory's own block. */
  template: z.string().optional(),
  /** It replaces `template` for a local model under 1B. */
  compactTemplate: z.string().optional(),
  /** Which served episodes teach it: `all` by default, or `none` where only the method can write its lessons. */
  learnsFrom: z.enum(['all', 'successes', 'none']).optional(),
  /** The served model writes those lessons. */
  modelWrites: z.boolean().optional(),
  /** The run was scored without it, so it is served only when asked for. */
  unscored: z.boolean().optional(),
});

export const artifactSchema = z.discriminatedUnion('kind', [
  /** The run adds this one itself. */
  z.strictObject({ kind: z.literal('weights') }),
  memory,
  /**
   * Text that every task was shown as `guidance`, and that `serve` adds in the same place. With `rules`, it is a file of
   * rules and examples, which open the chat.
   */
  z.strictObject({ kind: z.literal('instructions'), file, rules: z.boolean().optional() }),
  /** A JavaScript module. */
  z.strictObject({ kind: z.literal('program'), file }),
  /** An archive of evolved programs, with any `settings` that they need in order to run. */
  z.strictObject({
    kind: z.literal('population'),
    file,
    of: z.enum(['policies', 'rewards', 'rules']),
    settings: settings.optional(),
  }),
  /** A small network, for `loadController`. */
  z.strictObject({ kind: z.literal('controller'), file }),
]);

export type Artifact = z.output<typeof artifactSchema>;
export type ArtifactOf<Kind extends Artifact['kind']> = Extract<Artifact, { kind: Kind }>;

export function artifactOf<Kind extends Artifact['kind']>(
  { artifacts = [] }: { artifacts?: readonly Artifact[] },
  kind: Kind,
): ArtifactOf<Kind> | undefined {
  return artifacts.find((artifact): artifact is ArtifactOf<Kind> => artifact.kind === kind);
}

/** One of the numbers that a method's step returns, which the dashboard then draws unasked. */
export const curveSchema = z.strictObject({
  name: z.string(),
  title: z.string(),
  note: z.string().optional(),
  /** Values that the axis always covers, such as `[0, 1]`. */
  covers: z.array(z.number()).optional(),
});
export type Curve = z.output<typeof curveSchema>;

/** What a run waits for a person to give in the dashboard. */
export const askedSchema = z.enum(['ratings', 'takeovers']);
export type Asked = z.output<typeof askedSchema>;

/** What a method says of itself. Readers take one artifact of each kind, and only the run knows of weights. */
export const declarations = z.object({
  artifacts: z
    .array(artifactSchema.refine(({ kind }) => kind !== 'weights', 'weights are declared by the run itself'))
    .refine((all) => new Set(all.map(({ kind }) => kind)).size === all.length, 'each kind may be declared once')
    .optional(),
  curves: z.array(curveSchema).optional(),
  asks: askedSchema.optional(),
});
