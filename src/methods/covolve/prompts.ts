import { groupBy } from '../../core/arrays.js';
import type { Play } from '../../evolution/playing.js';

const REPLY = `Reply with the whole program in one js code block. For a small change you may instead give edits, each as:
<<<<<<< SEARCH
whole lines that occur once
=======
their replacement
>>>>>>> REPLACE`;

export const prompts = {
  policy: `{guide}

This builder makes the levels that the policy faces now:
{builder}

This is the policy to improve on:
{policy}

{results}
One level that it lost: {level}

Write a policy that wins more of these levels, and still wins levels of other shapes. Work out why it loses, and change \
how it works, not only its constants.
${REPLY}`,

  builder: `{guide}

This is the newest builder:
{builder}

The agent draws a policy for each episode. These are its likeliest:
{agent}

{results}

Write a builder whose levels the agent wins less often. Aim at a real weakness of these policies. Keep the levels \
solvable and varied, so that a better policy could win them.
${REPLY}`,

  repair: `That program failed its check: {error}
Fix it, and reply with the whole program in one js code block.`,
};

/** As in "won (9); ran out of time (7)". */
export function summaryOf(plays: readonly Play[]): string {
  const endings = [...groupBy(plays, ({ ending }) => ending)].sort(([, a], [, b]) => b.length - a.length);
  const counts = endings.slice(0, 5).map(([ending, some]) => `${ending} (${some.length})`);
  return counts.join('; ');
}
