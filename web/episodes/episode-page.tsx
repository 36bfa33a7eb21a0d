// The page of one episode, among the others of its step.
import { counted } from '../../src/core/text.js';
import type { EpisodeHead, EpisodeView } from '../../src/server/dashboard/api.js';
import { Pending, Scroller } from '../lib/elements.js';
import { hrefOf, type PageProps } from '../lib/route.js';
import { useApi } from '../lib/server.js';
import { capitalised } from '../lib/words.js';
import { EpisodeCard, type Setting } from './episode-card.js';
import { LessonEffects, RecalledLessons } from './lesson-effects.js';
import { Difference, episodeLinks, type LinkTo, Reward } from './summary.js';

const scaleOf = (heads: readonly EpisodeHead[]): number =>
  Math.max(...heads.map(({ advantage = 0 }) => Math.abs(advantage)));

/** Many episodes at a glance, each a link. */
function Strip({ heads, chosen, linkTo }: { heads: EpisodeHead[]; chosen: number; linkTo: LinkTo }) {
  return (
    <div class="strip">
      {heads.map((head) => (
        <a key={head.line} class="card" href={linkTo(head)} aria-current={head.line === chosen}>
          <span>
            <span class="muted">#{head.sample + 1}</span> <Reward episode={head} />
          </span>
          {head.advantage !== undefined && <Difference value={head.advantage} scale={scaleOf(heads)} />}
        </a>
      ))}
    </div>
  );
}

function Story({ story, setting }: { story: EpisodeHead[]; setting: Setting }) {
  return (
    <section>
      {story.length > 1 && <h2>{capitalised(story.map(({ role }) => role).join(' → '))}</h2>}
      <Scroller label="What led to what" class="columns story">
        {story.map((head) => (
          <EpisodeCard key={head.line} head={head} setting={setting} />
        ))}
      </Scroller>
    </section>
  );
}

function Group({ view: { group, groupSize }, setting }: { view: EpisodeView; setting: Setting }) {
  const isTrained = group.some(({ advantage }) => advantage !== undefined);
  const isSilent = isTrained && scaleOf(group) === 0;
  const chosenFirst = group.toSorted(
    (left, right) => +(right.line === setting.chosen) - +(left.line === setting.chosen),
  );
  return (
    <section>
      <h2>
        Its group
        <small>
          {group.length < groupSize && `${group.length} of `}
          {counted(groupSize, 'episode')} of this task and role. {isSilent && 'None has an advantage over the others.'}
          {isTrained && !isSilent && 'Training moves toward those whose advantage is above zero.'}
        </small>
      </h2>
      <Strip heads={group} {...setting} />
      <Scroller label="The group, side by side" class="columns">
        {chosenFirst.map((head) => (
          <EpisodeCard key={head.line} head={head} setting={setting} scale={scaleOf(group)} />
        ))}
      </Scroller>
    </section>
  );
}

function Related({ view, setting }: { view: EpisodeView; setting: Setting }) {
  const { story, branches, lesson, recalled, group } = view;
  return (
    <>
      {(story.length > 1 || group.length === 1) && <Story story={story} setting={setting} />}
      {branches.length > 0 && (
        <section>
          <h2>
            What it led to <small>{counted(branches.length, branches[0]?.role ?? 'episode')}</small>
          </h2>
          <Strip heads={branches} {...setting} />
        </section>
      )}
      {lesson && <LessonEffects lesson={lesson} linkTo={setting.linkTo} />}
      {recalled && <RecalledLessons recalled={recalled} />}
      {group.length > 1 && <Group view={view} setting={setting} />}
    </>
  );
}

export function EpisodePage({ route }: PageProps) {
  const [run, phase, step, line] = ['run', 'phase', 'step', 'line'].map(route.get);
  const { data: view, error } = useApi<EpisodeView>('episode', { run, phase, step, line });
  const chosen = Number(line);
  const linkTo = episodeLinks(route, run);
  return (
    <div class="stack roomy">
      <header class="page-title">
        <a href={hrefOf('episodes', { step: undefined, line: undefined }, route.params)}>← Episodes</a>
        <h1>
          {view?.story.find((head) => head.line === chosen)?.task ?? 'Episode'}
          <small>
            {run} · {phase ?? 'training'} step {step}
          </small>
        </h1>
      </header>
      {(error || !view) && <Pending error={error} />}
      {view && <Related view={view} setting={{ episodes: view.episodes, chosen, linkTo }} />}
    </div>
  );
}
