// The frame of a page that shows one run at a time.
import type { ComponentChildren } from 'preact';
import type { Run } from '../../src/server/dashboard/api.js';
import { Missing } from '../lib/elements.js';
import { RunSelect } from '../lib/fields.js';
import { chosenBy, type PageProps, runsOn } from '../lib/route.js';
import { RunNotices } from '../runs/run-notices.js';

interface Props extends PageProps {
  title: string;
  empty: ComponentChildren;
  children(run: Run): ComponentChildren;
}

/** A page about one run of a kind. A run that waits for a person comes first. */
export function RunChoice({ overview, route, title, empty, children }: Props) {
  const runs = runsOn(overview, route.page);
  const run = chosenBy(
    route,
    'run',
    runs,
    runs.find(({ status }) => status === 'waiting'),
  );
  if (!run && route.get('run') === undefined) return empty;
  return (
    <div class="stack">
      <h1 class="unseen">{title}</h1>
      <div class="filters evolved-run">
        <RunSelect runs={runs} value={run?.id} onChange={(id) => route.reset({ run: id })} />
        {run && (
          <p class="muted">
            {run.record.method.name} on {run.record.environment.name} · step {run.spent.steps} · {run.status}
          </p>
        )}
      </div>
      {run ? (
        <div class="stack" key={run.id}>
          <RunNotices group={{ name: run.id, runs: [run] }} on={route.page} />
          {children(run)}
        </div>
      ) : (
        <Missing what="run" name={route.get('run')} />
      )}
    </div>
  );
}
