// The Rewards and Rules pages, which list a run's evolved programs by fitness.
import { counted } from '../../src/core/text.js';
import type { Member, Population, Run } from '../../src/server/dashboard/api.js';
import { Authorship } from '../evolution/authorship.js';
import { Changes, Source } from '../evolution/code.js';
import { Badge, Empty, Missing, Notice, Pending, Scroller } from '../lib/elements.js';
import type { PageProps, Route } from '../lib/route.js';
import { savedVersion, useApi } from '../lib/server.js';
import { fixed } from '../lib/words.js';
import { Rater } from './rating.js';
import { RunChoice } from './run-choice.js';

const isBeingRated = ({ record, status }: Run): boolean => record.asks === 'ratings' && status !== 'finished';

function MemberView({ member, parent }: { member: Member; parent: Member | undefined }) {
  const { id, parents, source, traces, feedback = { good: [], bad: [], comments: [] } } = member;
  return (
    <section class="card padded stack" aria-label="Program">
      <h2>
        {id} <small>{parents.length > 0 ? `From ${parents.join(' and ')}` : 'A fresh start'}</small>
      </h2>
      {feedback.good.length > 0 && <p>Marked good: {feedback.good.join(', ')}</p>}
      {feedback.bad.length > 0 && <p>Marked bad: {feedback.bad.join(', ')}</p>}
      {feedback.comments.map((comment) => (
        <p key={comment}>
          A rater wrote: <q>{comment}</q>
        </p>
      ))}
      {source === undefined ? <p>It trained on the simulator's own reward.</p> : <Source source={source} />}
      {source && parent?.source && <Changes before={parent.source} after={source} />}
      {Object.entries(traces).map(([name, sums]) => (
        <p key={name}>
          <strong>{name}</strong>{' '}
          <span class="muted">through training: {sums.map((sum) => sum.toFixed(1)).join(', ')}</span>
        </p>
      ))}
    </section>
  );
}

function PopulationView({ run, route }: { run: Run; route: Route }) {
  const { data, error } = useApi<Population>('control/population', { run: run.id }, { version: savedVersion(run) });
  if (error || !data) return <Pending error={error} />;
  const { author, failures, winner } = data;
  const members = data.members.toSorted((left, right) => right.fitness - left.fitness);
  const named = route.get('program');
  const chosen = members.find(({ id }) => id === named) ?? members.find(({ id }) => id === winner) ?? members[0];
  if (!chosen) return <p class="card nothing">The programs appear here after the first generation.</p>;
  // Raters are the selection, which must not see it.
  const showsHeldOut = chosen.heldOut !== undefined && !isBeingRated(run);
  return (
    <>
      {named !== undefined && named !== chosen.id && <Missing what="program" name={named} />}
      {chosen.source !== undefined && <Authorship author={author} />}
      {failures.length > 0 && (
        <Notice>
          {counted(failures.length, 'program')} failed. The last: {failures.at(-1)}
        </Notice>
      )}
      <div class="clips">
        <Scroller label="Programs" class="card">
          <table>
            <thead>
              <tr>
                {['Program', 'Generation', 'Island', 'Fitness', ...(showsHeldOut ? ['Held-out score'] : [])].map(
                  (name) => (
                    <th key={name}>{name}</th>
                  ),
                )}
              </tr>
            </thead>
            <tbody>
              {members.map(({ id, generation, livesOn, fitness, heldOut = 0 }) => (
                <tr key={id}>
                  <td>
                    <button
                      type="button"
                      class="quiet"
                      aria-pressed={id === chosen.id}
                      onClick={() => route.set({ program: id })}
                    >
                      {id}
                    </button>{' '}
                    {id === winner && <Badge tone="good">{run.status === 'finished' ? 'winner' : 'leader'}</Badge>}
                  </td>
                  <td>{generation}</td>
                  <td>{livesOn < 0 ? '–' : livesOn + 1}</td>
                  <td>{fixed(fitness)}</td>
                  {showsHeldOut && <td>{fixed(heldOut)}</td>}
                </tr>
              ))}
            </tbody>
          </table>
        </Scroller>
        <MemberView member={chosen} parent={members.find(({ id }) => id === chosen.parents[0])} />
      </div>
    </>
  );
}

export function RewardsPage(props: PageProps) {
  const empty = (
    <Empty title="No run evolves rewards" command="seasoned train revolve driving --set fitness=people">
      Start one, and rate its clips here.
    </Empty>
  );
  return (
    <RunChoice {...props} title="Rewards" empty={empty}>
      {(run) => (
        <>
          {isBeingRated(run) && <Rater run={run.id} />}
          <PopulationView run={run} route={props.route} />
        </>
      )}
    </RunChoice>
  );
}

export function RulesPage(props: PageProps) {
  const empty = (
    <Empty title="No run searches for learning rules" command="seasoned train discovery classic-control">
      Start one, and the rules that survive appear here.
    </Empty>
  );
  return (
    <RunChoice {...props} title="Rules" empty={empty}>
      {(run) => <PopulationView run={run} route={props.route} />}
    </RunChoice>
  );
}
