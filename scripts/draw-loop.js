// Redraws the README's picture from a run of `npm run bench -- instructions-loop`: node scripts/draw-loop.js
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse } from 'csv-parse/sync';
import { root } from './lib/processes.js';

const stem = join(root, 'docs/results/instructions-loop');
/** @type {{ requests: number, right: number }[]} */
const windows = parse(readFileSync(`${stem}.csv`), { columns: true, cast: true });
const WINDOW = 20;
/** The request by which each stage of that run had ended. */
const STAGES = [
  { to: 160, title: 'The model as it came', note: 'Its mistakes are corrected' },
  { to: 260, title: 'v1 in its canary', note: 'Promoted by 260' },
  { to: 420, title: 'v1 live, a harmful v2 in its canary', note: 'v2 is rolled back by 420' },
];
const PLOT = { left: 52, width: 688, top: 36, bottom: 214, requests: 420, share: 0.7 };

/** @param {number} requests */
const x = (requests) => Math.round(PLOT.left + (PLOT.width * requests) / PLOT.requests);
/** @param {number} share */
const y = (share) => Math.round(PLOT.bottom - ((PLOT.bottom - PLOT.top) * share) / PLOT.share);
/** @type {(left: number, top: number, words: string | number, attributes?: string) => string} */
const text = (left, top, words, attributes = '') => `<text x="${left}" y="${top}" ${attributes}>${words}</text>`;

const stages = STAGES.flatMap(({ to, title, note }, index) => {
  const left = x(STAGES[index - 1]?.to ?? 0);
  const size = `width="${x(to) - left}" height="${PLOT.bottom - PLOT.top}"`;
  return [
    `<rect x="${left}" y="${PLOT.top}" ${size} fill="${index % 2 ? '#fdf3dc' : '#f3f5f7'}"/>`,
    text(left + 8, PLOT.top + 17, title, 'font-weight="600"'),
    text(left + 8, PLOT.top + 33, note),
  ];
});
const axes = [
  ...[0, 25, 50].flatMap((percent) => [
    `<path d="M${PLOT.left} ${y(percent / 100)}h${PLOT.width}" stroke="#d0d7de"/>`,
    text(PLOT.left - 8, y(percent / 100) + 4, `${percent}%`, 'text-anchor="end"'),
  ]),
  ...[0, 100, 200, 300, 400].map((requests) => text(x(requests), PLOT.bottom + 18, requests, 'text-anchor="middle"')),
  text(x(PLOT.requests / 2), PLOT.bottom + 36, 'Requests', 'text-anchor="middle"'),
];
const points = windows.map(({ requests, right }) => [x(requests), y(right / WINDOW)]);
const title = `Right answers in each ${WINDOW} requests: one run of a 135M model on SNIPS, with simulated ratings`;

const lines = [
  '<svg xmlns="http://www.w3.org/2000/svg" width="760" height="260" viewBox="0 0 760 260" font-family="sans-serif" font-size="12" fill="#1f2328">',
  `<title>${title}</title>`,
  '<rect width="760" height="260" rx="6" fill="#fff"/>',
  text(PLOT.left, 22, title, 'font-size="13"'),
  ...stages,
  ...axes,
  `<polyline points="${points.join(' ')}" fill="none" stroke="#0969da" stroke-width="2"/>`,
  ...points.map(([left, top]) => `<circle cx="${left}" cy="${top}" r="3" fill="#0969da"/>`),
  '</svg>',
];
writeFileSync(`${stem}.svg`, `${lines.join('\n')}\n`);
