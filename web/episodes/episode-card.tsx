// One episode in a card: its reward, its pictures or transcript, and its feedback.
import { useMemo } from 'preact/hooks';
import { type Episode, guidanceIn } from '../../src/core/episode.js';
import { restoreEpisode, type StoredEpisode } from '../../src/runs/folder/episodes.js';
import type { EpisodeHead } from '../../src/server/dashboard/api.js';
import { Badge, Notice } from '../lib/elements.js';
import { capitalised } from '../lib/words.js';
import { Pictures } from './pictures.js';
import { Difference, type LinkTo, Reward } from './summary.js';
import { Guidance, MessageView, Said, Transcript } from './transcript.js';

export interface Setting {
  episodes: Record<number, StoredEpisode>;
  chosen: number;
  linkTo: LinkTo;
}

/** Of a reflection or a skill, what matters is what was written. */
function Aside({ episode: { calls, role } }: { episode: Episode }) {
  return (
    <>
      {calls.map(({ text, messages }, place) => (
        <div key={place} class="transcript">
          <Said by={`The model's ${role}`} kind="guidance">
            <div class="words">{text}</div>
          </Said>
          <details>
            <summary>What it was asked</summary>
            <div class="transcript">
              {messages.map((message, index) => (
                <MessageView key={index} message={message} />
              ))}
            </div>
          </details>
        </div>
      ))}
    </>
  );
}

function Body({ episode }: { episode: Episode }) {
  const isDrawn = Boolean(episode.pictures?.length);
  const { aside, calls, feedback, error, imagined } = episode;
  return (
    <>
      {imagined && (
        <Notice tone="imagined">
          No tool was run. The model made up every result, so the reward is for events that never happened.
        </Notice>
      )}
      {isDrawn &&
        calls
          .slice(0, 1)
          .flatMap(guidanceIn)
          .map((text) => <Guidance key={text} text={text} />)}
      {isDrawn && <Pictures episode={episode} />}
      {!isDrawn && (aside ? <Aside episode={episode} /> : <Transcript episode={episode} />)}
      {feedback && <Said by="Feedback" kind="feedback" text={feedback} />}
      {error && <Notice tone="warning">{error}</Notice>}
      {isDrawn && (
        <details>
          <summary>Transcript</summary>
          <Transcript episode={episode} />
        </details>
      )}
    </>
  );
}

export function EpisodeCard({ head, setting, scale }: { head: EpisodeHead; setting: Setting; scale?: number }) {
  const stored = setting.episodes[head.line];
  const episode = useMemo(() => stored && restoreEpisode(stored), [stored]);
  const name = `${capitalised(head.role)} #${head.sample + 1}`;
  const isChosen = head.line === setting.chosen;
  return (
    <article class={`card episode ${head.imagined ? 'unreal' : ''}`} aria-label={name} aria-current={isChosen}>
      <header>
        <h3>
          {isChosen ? name : <a href={setting.linkTo(head)}>{name}</a>} <span class="muted">{head.task}</span>{' '}
          {head.way && <Badge>{head.way}</Badge>}
        </h3>
        <dl>
          <dt>Reward</dt>
          <dd>
            <Reward episode={head} />
          </dd>
          {head.advantage !== undefined && (
            <>
              <dt>Advantage</dt>
              <dd>
                <Difference value={head.advantage} scale={scale} />
              </dd>
            </>
          )}
        </dl>
      </header>
      {episode ? <Body episode={episode} /> : <Notice tone="bad">Its record is damaged.</Notice>}
    </article>
  );
}
