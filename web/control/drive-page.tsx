// The Drive page, where a person takes over from an agent that is learning.
import { useLayoutEffect, useRef } from 'preact/hooks';
import type { TakeoverView } from '../../src/server/dashboard/api.js';
import { paint } from '../evolution/paint.js';
import { Badge, Empty, Loading, Notice } from '../lib/elements.js';
import type { PageProps } from '../lib/route.js';
import { RunChoice } from './run-choice.js';
import { useTakeover } from './use-takeover.js';

const PHASES: Record<TakeoverView['phase'], string> = {
  training: 'The agent is training alone',
  ready: 'Waiting for you',
  watching: 'The agent is driving',
  'taken over': 'You are driving',
};

function Takeover({ run }: { run: string }) {
  const { view, error, go } = useTakeover(run);
  const canvas = useRef<HTMLCanvasElement>(null);
  useLayoutEffect(() => {
    if (canvas.current && view?.scenery) paint(canvas.current, view.scenery, view.shapes ?? []);
  }, [view]);
  if (error) return <Notice tone="warning">{error}</Notice>;
  if (!view) return <Loading />;
  const { phase, keys, left } = view;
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
      </div>
    </section>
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
      {({ id, status }) =>
        status === 'finished' ? <p class="card nothing">This run has finished.</p> : <Takeover run={id} />
      }
    </RunChoice>
  );
}
