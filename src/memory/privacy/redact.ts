// The default redactor, which applies the rules of redaction.ts in turn.
import { paced } from '../timing.js';
import { maskEscapes, quotesFor, type Rule, rules } from './redaction.js';

/** How far back a rule may look for a label, and a refused match be searched again. */
const CONTEXT = 48;

/** Whether a value that a rule has found is left as it is. */
type Spares = (value: string) => unknown;

function apply({ kind, pattern, accepts }: Rule, text: string, masked: string, spares: Spares): string {
  const quoteAt = quotesFor(masked);
  let [result, copied] = ['', 0];
  pattern.lastIndex = 0;
  for (let match = pattern.exec(masked); match; match = pattern.exec(masked)) {
    const [start, end] = match.indices?.groups?.value ?? [match.index, pattern.lastIndex];
    if (accepts?.(masked.slice(start, end), masked.slice(Math.max(start - CONTEXT, 0), start)) ?? true) {
      if (spares(text.slice(start, end))) continue;
      const quote = quoteAt(start);
      result += `${text.slice(copied, start)}${quote}[${kind}]${quote}`;
      copied = end;
    } else {
      pattern.lastIndex = Math.max(match.index + 1, end - CONTEXT);
    }
  }
  return copied === 0 ? text : result + text.slice(copied);
}

interface Redacting {
  text: string;
  masked: string;
  spares: Spares;
}

const startOf = (text: string, spares: Spares = () => false): Redacting => ({
  text,
  masked: maskEscapes(text),
  spares,
});

function step(state: Redacting, rule: Rule): Redacting {
  const text = apply(rule, state.text, state.masked, state.spares);
  return text === state.text ? state : { ...state, text, masked: maskEscapes(text) };
}

/**
 * Replaces keys, tokens and passwords with `[secret]`, and likewise `[email]`, `[card]` and `[phone]`.
 * It goes by shape, so it misses names and addresses. JSON stays valid.
 *
 * @example
 * redact('Write to ann@example.com'); // 'Write to [email]'
 */
export const redact = (text: string): string => rules.reduce(step, startOf(text)).text;

/** Shorter text takes about a millisecond. */
const LONG_TEXT = 10_000;

async function inTurns(start: Redacting): Promise<string> {
  if (start.text.length < LONG_TEXT) return rules.reduce(step, start).text;
  let state = start;
  for (const rule of rules) state = await paced(() => step(state, rule));
  return state.text;
}

/** The same, but a long text does not stall the event loop, and the very values that `stored` has are left as they are. */
export async function redactInTurns(text: string, stored = ''): Promise<string> {
  const kept = new Set<string>();
  if (stored) await inTurns(startOf(stored, (value) => kept.add(value)));
  return inTurns(startOf(text, (value) => kept.has(value)));
}
