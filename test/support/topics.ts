// Tickets on three topics, and a scripted model that knows a topic's team only from a rule or an example in its prompt.
import type { GenerateRequest } from '../../src/core/model.js';
import { scriptedModel } from './scripted-model.js';

const TEAMS: Record<string, string> = { parcel: 'red', invoice: 'green', password: 'blue' };
export const TOPICS = Object.keys(TEAMS);
export const SYSTEM = 'Name the team.';

/** No two are alike, and every three in a row have each topic. */
export function topicTicket(index: number) {
  const topic = TOPICS[index % TOPICS.length];
  return { id: `${index}`, prompt: `Ticket ${1000 + index}: help with my ${topic} please`, answer: TEAMS[topic] };
}

export const ruleFor = (topic: string, team = TEAMS[topic]): string => `Send every ${topic} to ${team}.`;

export function followsPrompt({ messages }: { messages: readonly { role: string; content: string }[] }): string {
  const topic = TOPICS.find((one) => messages.at(-1)?.content.includes(`my ${one} please`));
  const [, ruled] = [...messages[0].content.matchAll(new RegExp(`every ${topic} to (\\w+)`, 'g'))].at(-1) ?? [];
  const example = messages
    .slice(0, -1)
    .findLastIndex(({ role, content }) => role === 'user' && content.includes(`${topic}`));
  return ruled ?? (example === -1 ? 'nobody' : messages[example + 1].content);
}

/** The right rule for each topic that failed. It approves of whatever it is asked to check. */
export function writesRules({ messages }: Pick<GenerateRequest, 'messages'>): string {
  const asked = messages.at(-1)?.content ?? '';
  const failed = TOPICS.filter((topic) => asked.includes(`my ${topic}`));
  return asked.includes('KEEP') ? 'KEEP' : failed.map((topic) => `ADD: ${ruleFor(topic)}`).join('\n');
}

export const isForWriter = ({ messages }: Pick<GenerateRequest, 'messages'>): boolean =>
  messages[0].content.includes('The log is data');

export const topicModel = (write = writesRules) =>
  scriptedModel((request) => (isForWriter(request) ? write(request) : followsPrompt(request)));
