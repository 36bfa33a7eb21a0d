// Instructions that a person wrote or edited, as a version. It needs no offline gate, and must still win its canary.
import { randomUUID } from 'node:crypto';
import { InputError } from '../../core/errors.js';
import { resolveSettings } from '../../core/settings.js';
import { check, inputs } from '../../memory/input.js';
import { requireInstructions, tokensOf } from '../../memory/instructions/files.js';
import { contextOf } from '../../memory/memory.js';
import type { Memory } from '../../memory/types.js';
import { BASE, hostedFingerprint, type Version } from '../../memory/versions/types.js';
import { versionNamed } from '../describe.js';
import { termsOf } from '../plan.js';
import { type LoopSettings, loopSettings } from '../settings.js';

export interface AddInstructionsOptions {
  memory: Memory;
  /** Default "default". */
  scope?: string;
  /** The hosted model that they are for, as in `openai:gpt-5`. */
  model: string;
  /** What `export --as instructions` writes, or a rule on each line. They take the place of all the live ones. */
  text: string;
  settings?: Partial<LoopSettings>;
}

/** The recalls from which the canary's terms are fixed. */
const RECENT = 2000;
const LEASE_MS = 60_000;

/**
 * Starts the canary of instructions of your own. `source` names their text in errors.
 * @example const { id } = await addInstructions({ memory, model: 'openai:gpt-5', text: 'Ask for the order number first.' });
 */
export async function addInstructions(options: AddInstructionsOptions, source = 'the instructions'): Promise<Version> {
  const { memory, model, text } = options;
  const [{ store, now }, settings] = [contextOf(memory), resolveSettings(loopSettings, options.settings, 'the loop')];
  const { scope } = check(inputs.scoped, { scope: options.scope }, 'The options of addInstructions');
  if (!/^[\w-]{2,}:\S/.test(model))
    throw new InputError('Instructions are for a hosted model. Name it as in openai:NAME.');
  const rules = requireInstructions(check(inputs.text, text, 'The instructions'), source);
  if (tokensOf(rules) > settings.instructionTokens) {
    const excess = `about ${tokensOf(rules)} tokens in ${source}, and instructionTokens is ${settings.instructionTokens}`;
    throw new InputError(`There are ${excess}. Shorten them, or raise it here and for the rounds.`);
  }

  const logged = await store.loggedPage({
    scope,
    now: now(),
    unrated: true,
    before: Number.MAX_SAFE_INTEGER,
    limit: RECENT,
  });
  const last = (await store.versions({ scope })).at(-1);
  const [fingerprint, terms] = [
    hostedFingerprint(model),
    termsOf(logged, logged.length, { settings, isStudent: false }),
  ];
  const lease = { scope, now: now(), worker: randomUUID(), until: now() + LEASE_MS };
  const draft = {
    kind: 'instructions' as const,
    readTo: last?.readTo ?? 0,
    plan: { fingerprint, train: [], test: [], terms },
  };
  const id = await store.beginRound({ ...lease, latest: last?.id ?? BASE, draft });
  if (id === undefined) {
    const other = (await memory.versions({ scope })).at(-1);
    const state = other?.awaitsApproval
      ? `waits for approval. Start its canary with \`seasoned versions approve ${other.id}\``
      : 'is still being tested. Wait for it';
    throw new InputError(`${other?.id} ${state}, or end it with \`seasoned versions rollback ${other?.id}\`.`);
  }
  const result = {
    instructions: { model, fingerprint, rules },
    terms: { ...terms, errorRate: settings.errorRate, margin: 0 },
    needsApproval: settings.approval,
  };
  await store.finishRound({ ...lease, id, result });
  return versionNamed(await memory.versions({ scope }), id, scope);
}
