import { at, clamp, sum } from '../../src/core/arrays.js';
import { percent } from '../../src/core/text.js';
import type { Archive, Pairing } from '../../src/server/dashboard/api.js';
import { Scroller } from '../lib/elements.js';

interface PayoffsProps {
  archive: Archive;
  replayed: readonly Pairing[];
  chosen: Pairing | undefined;
  onChoose(pairing: Pairing): void;
}

function Payoff({ share, pairing, replayed, chosen, onChoose }: PayoffsProps & { share: number; pairing: Pairing }) {
  const { policy, builder } = pairing;
  const isThis = (other?: Pairing): boolean => other?.policy === policy && other.builder === builder;
  return (
    <td class="payoff" style={{ '--share': String(clamp(share, 0, 1)) }}>
      {replayed.some(isThis) ? (
        <button
          type="button"
          aria-label={`${percent(share)}: replay ${policy} on ${builder}`}
          aria-pressed={isThis(chosen)}
          onClick={() => onChoose(pairing)}
        >
          {percent(share)}
        </button>
      ) : (
        percent(share)
      )}
    </td>
  );
}

function Weight({ weight }: { weight: number }) {
  return (
    <td class={weight > 0 ? 'weight' : 'muted'} style={{ '--share': String(clamp(weight, 0, 1)) }}>
      {percent(weight)}
    </td>
  );
}

export function Payoffs(props: PayoffsProps) {
  const { policies, builders, payoffs, mixture, builderMixture } = props.archive;
  const agentOn = (column: number): number => sum(payoffs.map((row, place) => at(row, column) * at(mixture, place)));
  return (
    <section class="card padded">
      <h2>
        Payoffs <small>Episodes won by each policy, on each builder's levels</small>
      </h2>
      <Scroller label="Payoffs">
        <table class="payoffs">
          <thead>
            <tr>
              <th scope="col">Policy</th>
              {builders.map(({ id }) => (
                <th key={id} scope="col">
                  {id}
                </th>
              ))}
              <th scope="col">Agent's mixture</th>
            </tr>
          </thead>
          <tbody>
            {policies.map(({ id: policy }, row) => (
              <tr key={policy}>
                <th scope="row">{policy}</th>
                {builders.map(({ id: builder }, column) => (
                  <Payoff key={builder} {...props} pairing={{ policy, builder }} share={at(at(payoffs, row), column)} />
                ))}
                <Weight weight={at(mixture, row)} />
              </tr>
            ))}
          </tbody>
          <tfoot>
            <tr>
              <th scope="row">Agent wins</th>
              {builders.map(({ id }, column) => (
                <td key={id}>{percent(agentOn(column))}</td>
              ))}
            </tr>
            <tr>
              <th scope="row">Builders' mixture</th>
              {builders.map(({ id }, column) => (
                <Weight key={id} weight={at(builderMixture, column)} />
              ))}
            </tr>
            <tr>
              <th scope="row">Difficulty</th>
              {builders.map(({ id, difficulty }) => (
                <td key={id}>{Math.round(difficulty)}</td>
              ))}
            </tr>
          </tfoot>
        </table>
      </Scroller>
      <p class="muted footnote">
        Difficulty is the mean length of the domain's own solutions, in steps.
        {props.replayed.length > 0 && ' A cell with a triangle opens a replay.'}
      </p>
    </section>
  );
}
