// The Drive page, where a person takes over from an agent that is learning.
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import type { Run, TakeoverView } from '../../src/server/dashboard/api.js';
import { colourAt } from '../charts/series.js';
import { paint } from '../evolution/paint.js';
import { Dialog } from '../lib/dialog.js';
import { Badge, Empty, Loading, Notice } from '../lib/elements.js';
import type { PageProps, Route } from '../lib/route.js';
import { RunCharts } from '../runs/run-charts.js';
import { ScoreTable } from '../runs/score-table.js';
import { RunChoice } from './run-choice.js';
import { useTakeover } from './use-takeover.js';

const PHASES: Record<Exclude<TakeoverView['phase'], 'over'>, string> = {
  training: 'The agent is training alone',
  ready: 'Waiting for you',
  watching: 'The agent is driving',
  'taken over': 'You are driving',
};

function Leaving({ leave }: { leave(): Promise<unknown> }) {
  const [isAsking, setAsking] = useState(false);
  return (
    <>
      <button type="button" onClick={() => setAsking(true)}>
        Finish without me
      </button>
      {isAsking && (
        <Dialog title="Finish without you?" confirm="Let it finish" onConfirm={leave} onClose={() => setAsking(false)}>
          <p>
            The agent keeps what you have shown it, and trains alone to the end. This run will not ask for you again.
          </p>
        </Dialog>
      )}
    </>
  );
}

function Takeover({ run }: { run: string }) {
  const { view, error, go, leave } = useTakeover(run);
  const canvas = useRef<HTMLCanvasElement>(null);
  useLayoutEffect(() => {
    if (canvas.current && view?.scenery) paint(canvas.current, view.scenery, view.shapes ?? []);
  }, [view]);
  if (error) return <Notice>{error}</Notice>;
  if (!view) return <Loading />;
  const { phase, keys, left } = view;
  if (phase === 'over')
    return <Notice tone="good">Your part is over. The agent trains alone, and is then tested.</Notice>;
  return (
    <section class="card padded takeover" aria-label="Takeover" data-phase={phase}>
      <canvas ref={canvas} role="img" aria-label="The simulator" />
      <div class="stack">
        <p role="status">
          <Badge tone={phase === 'taken over' ? 'good' : phase === 'ready' ? 'warning' : 'plain'}>
            {PHASES[phase]}
          </Badge>
        </p>
        <button type="button" disabled={phase !== 'ready'} onClick={go}>
          Start (Enter)
        </button>
        {left && (
          <p class="muted">
            {left.window} steps left in this window, and {left.budget} takeover steps in the run.
          </p>
        )}
        <p>Hold a key to take over. Let go, and the agent drives again.</p>
        <dl>
          {Object.entries(keys).flatMap(([code, meaning]) => [
            <dt key={code}>
              <kbd>{code.replace(/^(Arrow|Key|Digit)/, '')}</kbd>
            </dt>,
            <dd key={`${code} does`}>{meaning}</dd>,
          ])}
        </dl>
        <Leaving leave={leave} />
      </div>
    </section>
  );
}

function Driven({ run, route }: { run: Run; route: Route }) {
  const { id, status, record } = run;
  const { before, after, gain } = record;
  const shown = [{ group: { id, name: id, runs: [run], before, after, gain }, colour: colourAt(0) }];
  return (
    <>
      {status === 'finished' && <Notice tone="good">This run has finished, and your part is over.</Notice>}
      {(status === 'running' || status === 'waiting') && <Takeover run={id} />}
      <ScoreTable shown={shown} />
      <RunCharts shown={shown} route={route} />
    </>
  );
}

export function DrivePage(props: PageProps) {
  const empty = (
    <Empty title="No run asks for takeovers" command="seasoned train iddqn driving --set driver=keyboard">
      Start one, and take over here whenever the agent goes wrong.
    </Empty>
  );
  return (
    <RunChoice {...props} title="Drive" empty={empty}>
      {(run) => <Driven run={run} route={props.route} />}
    </RunChoice>
  );
}
