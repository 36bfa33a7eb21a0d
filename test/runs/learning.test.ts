import { expect, it } from 'vitest';
import { InputError } from '../../src/index.js';
import { trainerRowOf, updateSettingsOf } from '../../src/runs/rows.js';

it.each([
  [{ learning_rate: 0.1 }, [], 'no setting "learning_rate". Did you mean "learningRate"?'],
  [{ klWieght: 0.1 }, ['attempts'], 'no setting "klWieght". Did you mean "klWeight"?'],
  [{ attempts: 2, epochs: 4 }, ['attempts'], 'no setting "epochs"'],
  [{ attempts: 2, kl_weight: 1 }, ['attempts', 'kl_weight'], 'Did you mean "klWeight"?'],
  [{ lr: 0.1 }, ['lr'], 'Did you mean "learningRate"?'],
  [{ toString: 1 }, [], 'no setting "toString"'],
])('refuses the settings %j of a method with %j', (given, own, message) => {
  expect(() => updateSettingsOf(given, own)).toThrow(InputError);
  expect(() => updateSettingsOf(given, own)).toThrow(message);
});

it("takes a method's own settings whole", () => {
  const settings = updateSettingsOf({ attempts: 2, lr: 0.1, learningRate: 0.1, klWeight: 1 }, ['attempts', 'lr']);
  expect(settings).toEqual({ ...updateSettingsOf({}, []), learningRate: 0.1, klWeight: 1 });
});

const generation = { context: [1], tokens: [2], temperature: 1 };
const episode = { task: 'a', reward: 1, stop: 'done', calls: [{ generation }] };
const trainer = { contextTokens: 8, render: () => [generation] };

it.each([
  [{ episode, advantage: 1, kl_weight: 1 }, 'no field "kl_weight". Did you mean "klWeight"?'],
  [{ episode, advantage: 1, weight: 2 }, 'no field "weight"'],
  [{ conversation: {}, advantage: 1, unguided: true }, 'no field "unguided"'],
  [{ conversation: {}, episode, advantage: 1 }, 'no field "episode"'],
  [{ ...episode, advantage: 1 }, 'must be { episode, advantage }'],
  [undefined, 'must be { episode, advantage }'],
  [{ episode, advantage: 1, klWeight: -1 }, 'klWeight cannot be -1'],
  [{ episode, advantage: 1, entropyWeight: Number.NaN }, 'entropyWeight cannot be'],
  [{ episode }, 'the advantage undefined'],
])('refuses row %#', (row, message) => {
  expect(() => trainerRowOf(row, trainer)).toThrow(message);
});

it('takes every documented field of a row', () => {
  const row = { episode, call: 0, unguided: false, advantage: 1, klWeight: 0, entropyWeight: -1 };
  expect(trainerRowOf(row, trainer)).toMatchObject({ generations: [generation], klWeight: 0, entropyWeight: -1 });
});
