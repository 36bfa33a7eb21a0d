// Loads and lays out the curves of the chosen runs.
import { useRef } from 'preact/hooks';
import type { Curves, Run } from '../../src/server/dashboard/api.js';
import { Chart } from '../charts/chart.js';
import { Notice, Pending } from '../lib/elements.js';
import { Segmented, Select } from '../lib/fields.js';
import type { Route } from '../lib/route.js';
import { get, useLoaded } from '../lib/server.js';
import { capitalised } from '../lib/words.js';
import { AXES, chartOf, type Drawing, keyOf, measuresOf, type Shown } from './curves.js';

const AXIS_NAMES = Object.keys(AXES) as (keyof typeof AXES)[];

/** Each run's curves, fetched again only when its metrics have changed. */
function useCurves(runs: readonly Run[]) {
  const known = useRef(new Map<string, { version: string; curves: Curves }>());
  async function load(signal: AbortSignal) {
    for (const { id, version } of runs) {
      if (known.current.get(id)?.version === version) continue;
      known.current.set(id, { version, curves: await get('curves', { run: id }, signal) });
    }
    return new Map(known.current);
  }
  return useLoaded('curves', load, { version: JSON.stringify(runs.map(({ id, version }) => [id, version])) });
}

export function RunCharts({ shown, route }: { shown: Shown[]; route: Route }) {
  const { data, error } = useCurves(shown.flatMap(({ group }) => group.runs));
  if (!data) return <Pending error={error} />;
  const axis = AXIS_NAMES.find((name) => name === route.get('x')) ?? 'steps';
  const groups = shown.map((one) => ({
    ...one,
    curves: one.group.runs.flatMap(({ id }) => data.get(id)?.curves ?? []),
  }));
  const drawing: Drawing = {
    groups: groups.filter(({ curves }) => curves.length > 0),
    axis: AXES[axis],
    smooth: route.get('smooth') !== 'no',
  };
  const { usual, others } = measuresOf(drawing);
  const measures = [...others.filter((measure) => keyOf(measure) === route.get('metric')), ...usual];
  return (
    <section aria-label="Curves">
      <div class="toolbar">
        <Segmented
          label="Horizontal axis"
          value={axis}
          choices={AXIS_NAMES.map((name) => [name, capitalised(name)])}
          onChange={(x) => route.set({ x })}
        />
        <label class="switch">
          <input
            type="checkbox"
            checked={drawing.smooth}
            onChange={() => route.set({ smooth: drawing.smooth ? 'no' : undefined })}
          />
          Smooth
        </label>
        <Select
          label="Also draw"
          value={route.get('metric')}
          choices={[['', 'No other metric'], ...others.map((measure) => [keyOf(measure), measure.title] as const)]}
          onChange={(metric) => route.set({ metric })}
        />
      </div>
      {error && <Notice tone="bad">{error}</Notice>}
      <div class="charts">
        {measures.map((measure) => (
          <Chart key={keyOf(measure)} chart={chartOf(measure, drawing)} note={measure.note} />
        ))}
      </div>
      <p class="muted footnote">
        {measures.length === 0
          ? 'Nothing has been measured yet.'
          : "A band or bar spans a group's seeds, lowest to highest, or a single run's 95% interval."}
      </p>
    </section>
  );
}
