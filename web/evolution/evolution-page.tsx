import { counted } from '../../src/core/text.js';
import type { Archive, Evolution, ReplayList, Run } from '../../src/server/dashboard/api.js';
import { RunChoice } from '../control/run-choice.js';
import { Empty, Missing, Notice, Pending } from '../lib/elements.js';
import type { PageProps, Route } from '../lib/route.js';
import { savedVersion, useApi } from '../lib/server.js';
import { Authorship } from './authorship.js';
import { CandidateList } from './candidate-list.js';
import { Lineage } from './lineage.js';
import { Payoffs } from './payoffs.js';
import { ProgramView } from './program-view.js';
import { ReplayView } from './replay-view.js';

interface ViewProps {
  run: Run;
  route: Route;
  archive: Archive;
}

function GameView({ run, route, archive }: ViewProps) {
  const { data, error } = useApi<ReplayList>('evolution/replays', { run: run.id }, { version: savedVersion(run) });
  const replayed = data?.pairings ?? [];
  const chosen =
    replayed.find(({ policy, builder }) => policy === route.get('policy') && builder === route.get('builder')) ??
    replayed.at(-1);
  return (
    <>
      {error && <Notice tone="bad">{error}</Notice>}
      {data && data.damaged > 0 && (
        <Notice tone="warning">Left out of replays.jsonl as damaged: {counted(data.damaged, 'line')}.</Notice>
      )}
      <div class="payoffs-and-replay">
        <Payoffs
          archive={archive}
          replayed={replayed}
          chosen={chosen}
          onChoose={(pairing) => route.set({ ...pairing })}
        />
        {chosen && <ReplayView run={run.id} pairing={chosen} />}
        {data && !chosen && <p class="card nothing">This run has no replays.</p>}
      </div>
    </>
  );
}

function ProgramsView({ run, route, archive }: ViewProps) {
  const { policies, builders, history } = archive;
  const programs = [...policies, ...builders];
  const named = route.get('program');
  const program = programs.find(({ id }) => id === named) ?? policies.at(-1);
  if (!program) return null;
  const onChoose = (id: string): void => route.set({ program: id, generation: undefined });
  const asked = Number(route.get('generation'));
  return (
    <div class="with-sidebar">
      <div class="stack">
        <Lineage title="Policies" programs={policies} chosen={program.id} onChoose={onChoose} />
        <Lineage title="Level builders" programs={builders} chosen={program.id} onChoose={onChoose} />
      </div>
      <div class="stack">
        {named !== undefined && named !== program.id && <Missing what="program" name={named} />}
        <ProgramView program={program} parent={programs.find(({ id }) => id === program.parents[0])} route={route} />
        {history.length > 0 && (
          <CandidateList
            run={run.id}
            programs={programs}
            generations={history.length}
            generation={Number.isInteger(asked) && asked > 0 ? asked : Math.max(program.generation, 1)}
            onChoose={(generation) => route.set({ generation })}
          />
        )}
      </div>
    </div>
  );
}

function RunEvolution({ run, route }: Omit<ViewProps, 'archive'>) {
  const { data, error } = useApi<Evolution>('evolution/archive', { run: run.id }, { version: savedVersion(run) });
  if (error || !data) return <Pending error={error} />;
  const { author, archive } = data;
  if (!archive) return <p class="card nothing">The programs appear here after the run's first checkpoint.</p>;
  return (
    <>
      <Authorship author={author}> P0 and L0 were given at the start.</Authorship>
      <GameView run={run} route={route} archive={archive} />
      <ProgramsView run={run} route={route} archive={archive} />
    </>
  );
}

export function EvolutionPage(props: PageProps) {
  const empty = (
    <Empty title="No run evolves programs" command="seasoned train covolve maze">
      Start one, and its policies and levels appear here.
    </Empty>
  );
  return (
    <RunChoice {...props} title="Evolution" empty={empty}>
      {(run) => <RunEvolution run={run} route={props.route} />}
    </RunChoice>
  );
}
