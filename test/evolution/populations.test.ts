import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { mean, range, softmax } from '../../src/core/arrays.js';
import { createRandom } from '../../src/core/random.js';
import { admit, chooseParents, migrate } from '../../src/evolution/islands.js';
import { crossed } from '../../src/evolution/mutator.js';
import {
  bradleyTerry,
  type Comparison,
  consensus,
  elo,
  feedbackOn,
  logistic,
  nextPair,
  rescaled,
} from '../../src/evolution/preferences.js';
import { near } from '../support/numbers.js';

const beat = (left: string, right: string): Comparison => ({ left, right, winner: 'left' });
const games: Comparison[] = [beat('A', 'B'), { left: 'A', right: 'C', winner: 'tie' }, beat('C', 'B')];
const ABC = ['A', 'B', 'C'];

describe('preferences', () => {
  it('take three comparisons through Elo to fitness, parents and admission', () => {
    expect(ABC.map((id) => 1500 + elo(games).get(id))).toEqual(near([1515.26, 1468.77, 1515.97], 2));
    const fitness = rescaled(ABC, elo(games));
    expect([...fitness.values()]).toEqual(near([0.9851, 0, 1], 4));
    expect(softmax([...fitness.values()], 1)).toEqual(near([0.4187, 0.1563, 0.425], 4));
    const joined = (child: number, cap = 8) => admit(ABC, 'D', (id) => fitness.get(id) ?? child, cap);
    expect([joined(0.7), joined(0.6), joined(0.7, 3)]).toEqual([['C', 'A', 'D', 'B'], ABC, ['C', 'A', 'D']]);
  });

  it('give equal records equal Bradley-Terry fitness, and a half to all where none leads', () => {
    expect([...rescaled(ABC, bradleyTerry(games)).values()]).toEqual(near([1, 0, 1], 6));
    expect([...rescaled(ABC, bradleyTerry([beat('A', 'B'), beat('B', 'A')])).values()]).toEqual([0.5, 0.5, 0.5]);
  });

  it('recover the strengths behind noisy comparisons, in any order', () => {
    const [random, truth] = [createRandom(1), { A: -1, B: 0, C: 1 }];
    const played = range(3000).map(() => {
      const [left, right] = random.shuffle(ABC);
      return random() < logistic(truth[left] - truth[right]) ? beat(left, right) : beat(right, left);
    });
    const [forwards, backwards] = [played, played.toReversed()].map((all) =>
      ABC.map((id) => bradleyTerry(all).get(id)),
    );
    expect(forwards.map((strength) => strength - mean(forwards))).toEqual(near([-1, 0, 1], 0.7));
    expect(backwards.map((strength) => strength - mean(backwards))).toEqual(
      near(
        forwards.map((strength) => strength - mean(forwards)),
        3,
      ),
    );
  });

  it('ask about the unseen first, then about the closest call, and repeat last', () => {
    const known = [...range(4).map(() => beat('best', 'middle')), ...range(4).map(() => beat('middle', 'worst'))];
    const others = ['best', 'middle', 'worst'];
    expect(nextPair(['new', 'unseen'], others, [...known, beat('new', 'middle')])).toContain('unseen');
    expect(nextPair(['new'], others, [...known, beat('new', 'middle')])).toEqual(['new', 'best']);
    expect(nextPair(['new'], others, [...known, beat('middle', 'new')])).toEqual(['new', 'worst']);
    expect(nextPair(['new'], [], [])).toBeUndefined();
  });

  it('keep the two commonest tags of each kind, less those of both', () => {
    const ticks = [
      { good: ['c', 'a', 'b'], bad: ['b'] },
      { good: ['a', 'b'], bad: ['d'] },
    ];
    expect(consensus(ticks)).toEqual({ good: ['a'], bad: ['d'] });
  });

  it("keep a member's five latest different comments, each on one line", () => {
    const none = { good: [], bad: [] };
    const said = ['1', '2', '3', ' ', '4', '4', undefined, 'too\n  slow', '6'];
    const ratings = said.map((words, index) => ({
      id: `r${index}`,
      tags: { left: none, right: none },
      ...(index % 2 === 0
        ? { ...beat('A', 'B'), comments: { left: words, right: 'of B' } }
        : { ...beat('B', 'A'), comments: { right: words } }),
    }));
    expect(ABC.map((id) => feedbackOn(ratings, id).comments)).toEqual([['2', '3', '4', 'too slow', '6'], ['of B'], []]);
  });
});

describe('islands', () => {
  const fitness = (id: string): number => Number(id);
  const populations = fc
    .array(fc.nat(4), { minLength: 1, maxLength: 6 })
    .filter((sizes) => sizes.some(Boolean))
    .chain((sizes) => fc.nat().map((seed) => ({ sizes, seed })));
  const islandsOf = ({ sizes, seed }): string[][] => {
    const ids = createRandom(seed).shuffle(range(30).map((place) => String(place * 1000)));
    return sizes.map((size) => ids.splice(0, size));
  };

  it('draw different parents of one island, whatever is empty and however large the fitness', () => {
    fc.assert(
      fc.property(populations, (given) => {
        const islands = islandsOf(given);
        const { island, parents } = chooseParents(
          islands,
          fitness,
          { crossover: 1, temperature: 1 },
          createRandom(given.seed),
        );
        expect(new Set(parents).size).toBe(Math.max(...given.sizes) > 1 ? 2 : 1);
        expect(islands[island]).toEqual(expect.arrayContaining(parents));
      }),
      { seed: 2 },
    );
  });

  it("keep each island's best through a migration, and copy nobody", () => {
    fc.assert(
      fc.property(populations, (given) => {
        const islands = islandsOf(given);
        const after = migrate(islands, fitness, 1, createRandom(given.seed));
        expect(new Set(after.flat()).size).toBe(after.flat().length);
        for (const [place, members] of islands.entries()) {
          if (members.length > 0) expect(after[place]).toContain(String(Math.max(...members.map(fitness))));
        }
      }),
      { seed: 3 },
    );
    expect(
      migrate(
        [
          ['1', '2'],
          ['9', '5'],
        ],
        fitness,
        1,
        createRandom(),
      ),
    ).toEqual([['2', '5'], ['9']]);
  });

  it('admit a child that only equals the mean', () => {
    expect(admit(ABC, 'D', () => 0.1, 4)).toHaveLength(4);
  });
});

it('crosses two programs declaration by declaration', () => {
  const [first, second] = [
    'const A = 1;\nconst own = 0;\nfunction f() { return 1; }',
    'function f() { return 22; }\nconst A = 33;',
  ];
  const children = new Set(range(40).map((seed) => crossed(first, second, createRandom(seed))));
  expect(children).toEqual(
    new Set(
      [1, 33].flatMap((a) => [1, 22].map((f) => `const A = ${a};\nconst own = 0;\nfunction f() { return ${f}; }`)),
    ),
  );
});
