// Small parts that several pages use.
import type { ComponentChildren } from 'preact';
import type { Score } from '../../src/core/statistics.js';
import { fixed, signed } from './words.js';

export type Tone = 'plain' | 'good' | 'bad' | 'warning' | 'imagined' | 'guidance';

interface Parent {
  children: ComponentChildren;
}

export const toneOf = (change: number): Tone => (change > 1e-9 ? 'good' : change < -1e-9 ? 'bad' : 'plain');

export function Badge({ tone = 'plain', children }: Parent & { tone?: Tone }) {
  return <span class={`badge ${tone}`}>{children}</span>;
}

export const Imagined = () => <Badge tone="imagined">imagined</Badge>;

export function Notice({ tone = 'plain', children }: Parent & { tone?: Tone }) {
  return (
    <p class={`notice ${tone}`} role={tone === 'bad' ? 'alert' : 'note'}>
      {children}
    </p>
  );
}

/** Shows what is between backticks as code. */
export function Prose({ text }: { text: string }) {
  return <>{text.split('`').map((part, place) => (place % 2 ? <code key={place}>{part}</code> : part))}</>;
}

export function Loading({ children = 'Loading…' }: Partial<Parent>) {
  return (
    <p class="muted loading" role="status">
      {children}
    </p>
  );
}

/** Stands in for what has not loaded, or says why it could not. */
export const Pending = ({ error }: { error?: string }) => (error ? <Notice tone="bad">{error}</Notice> : <Loading />);

export function Empty({ title, command, children }: Parent & { title: string; command?: string }) {
  return (
    <div class="empty">
      <h1>{title}</h1>
      <p>{children}</p>
      {command && <code>{command}</code>}
    </div>
  );
}

/** In place of what a link names, where that is not there. */
export function Missing({ what, name }: { what: string; name: string | undefined }) {
  return (
    <Notice tone="bad">
      There is no {what} <q>{name}</q> here. It may have been moved or deleted, or the dashboard started without it.
    </Notice>
  );
}

/** What is too wide or tall for its place scrolls, by keyboard too. */
export function Scroller({ label, class: names = '', children }: Parent & { label: string; class?: string }) {
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: Safari cannot otherwise scroll it by keyboard.
    <section class={`scroller ${names}`} aria-label={label} tabIndex={0}>
      {children}
    </section>
  );
}

export function ScoreText({ score, isChange = false }: { score: Score | undefined; isChange?: boolean }) {
  if (!score) return <span class="muted">–</span>;
  const show = isChange ? signed : fixed;
  const hasInterval = Number.isFinite(score.low) && Number.isFinite(score.high);
  const isClear = isChange && hasInterval && (score.low > 0 || score.high < 0);
  return (
    <span class="score">
      <strong class={isClear ? toneOf(score.mean) : undefined}>{show(score.mean)}</strong>{' '}
      <small>{hasInterval ? `${show(score.low)} to ${show(score.high)}` : 'no interval'}</small>
    </span>
  );
}
