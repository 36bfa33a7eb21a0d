import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it, vi } from 'vitest';
import { planServing } from '../../src/cli/serve/plan.js';
import { range } from '../../src/core/arrays.js';
import { defineEnvironment, evaluate, grpo, instructions, type TrainOptions, train } from '../../src/index.js';
import { parseInstructions, tokensOf } from '../../src/memory/instructions/files.js';
import { RunFolder } from '../../src/runs/folder/folder.js';
import { readSkills } from '../../src/runs/skills.js';
import { startUpstream } from '../server/upstream.js';
import { cliJson, metricsOf } from '../support/cli.js';
import { scriptedModel } from '../support/scripted-model.js';
import { temporaryTree } from '../support/temporary-tree.js';
import {
  followsPrompt,
  isForWriter,
  ruleFor,
  SYSTEM,
  TOPICS,
  topicModel,
  topicTicket,
  writesRules,
} from '../support/topics.js';

const tickets = range(150).map(topicTicket);

const environmentOf = (corrects = true) =>
  defineEnvironment({
    tasks: { train: tickets.slice(30), test: tickets.slice(0, 30) },
    async run({ prompt, answer }, { model }) {
      const messages = [
        { role: 'system' as const, content: SYSTEM },
        { role: 'user' as const, content: prompt },
      ];
      const { text } = await model.generate({ messages });
      return text === answer ? { reward: 1 } : { reward: 0, correction: corrects ? answer : undefined };
    },
  });

async function learn(settings: Parameters<typeof instructions>[0], options: Partial<TrainOptions> = {}) {
  const method = instructions({ tasksPerStep: 18, ...settings });
  const out = join(temporaryTree(), 'run');
  const result = await train({ method, environment: environmentOf(), model: topicModel(), steps: 2, out, ...options });
  const { path } = await new RunFolder(result.run).required('instructions');
  const file = readFileSync(path, 'utf8');
  return { ...result, path, file, rules: parseInstructions(file, path) };
}

const textsOf = ({ rules }: { rules: { text: string }[] }) => rules.map(({ text }) => text).sort();
const RULES = TOPICS.map((topic) => ruleFor(topic)).sort();

it('keeps the rules that transfer, and shows no test task to the writer', async () => {
  const model = topicModel(
    (request) => `${writesRules(request)}\nADD: Be polite to all of them.\nADD: ${ruleFor('parcel', 'blue')}`,
  );
  const result = await learn({ examples: false }, { model });
  expect([result.before.mean, result.after.mean, textsOf(result)]).toEqual([0, 1, RULES]);
  const read = JSON.stringify(model.requests.filter(isForWriter));
  expect(read).toContain('Ticket');
  expect(tickets.slice(0, 30).filter(({ prompt }) => read.includes(prompt))).toEqual([]);
  expect(result.file).toMatch(/\| Rule 1 \| \d+ \| [1-9]\d* \| 0 \| \+\d\.\d\d \(/);
  expect(result.file).toContain(`\`\`\`diff\n  ${SYSTEM}\n+ Send every`);
  const evaluated = await evaluate({ environment: environmentOf(), model, instructions: result.path });
  expect(evaluated.mean).toBe(1);
});

it('drops edits that help their neighbours and lose more on validation', async () => {
  const model = scriptedModel((request) => {
    if (isForWriter(request)) return `ADD: ${ruleFor('parcel')}`;
    const { answer, prompt } = tickets.find((one) => one.prompt === request.messages.at(-1)?.content) ?? tickets[0];
    return request.messages[0].content.includes('Rules') === prompt.includes('parcel') ? answer : 'nobody';
  });
  const result = await learn({ examples: false, transferTasks: 2, tasksPerStep: 30 }, { model, steps: 1 });
  const [step] = metricsOf(result.run).filter(({ kind }) => kind === 'train');
  expect([step.values['reward.transfer'], step.values.validationGain < 0, result.rules]).toEqual([1, true, []]);
});

it('chooses examples where the writer writes no rule, and asks it less and less often', async () => {
  const model = topicModel(() => 'ADD: the rule\nI am a small model.');
  const result = await learn({ edits: 1, instructionTokens: 80 }, { model, steps: 6 });
  expect(result.rules.map(({ reply }) => reply)).toHaveLength(2);
  expect(result.after.mean).toBeCloseTo(2 / 3);
  expect(tokensOf(result.rules)).toBeLessThanOrEqual(80);
  expect(model.requests.filter(isForWriter)).toHaveLength(3);
});

it('takes a success as an example where no correction is given', async () => {
  const guesses = scriptedModel(({ messages }) => {
    const { id, answer } = tickets.find(({ prompt }) => prompt === messages.at(-1)?.content) ?? tickets[0];
    return Number(id) % 2 === 0 ? answer : followsPrompt({ messages });
  });
  const result = await learn({ writerTokens: 0 }, { model: guesses, environment: environmentOf(false), steps: 3 });
  expect([result.before.mean, result.after.mean]).toEqual([0.5, 1]);
  expect(guesses.requests.filter(isForWriter)).toEqual([]);
});

it('removes a rule that has stopped paying, and resumes with what the writer has spent', async () => {
  const first = await learn({ examples: false });
  const knowing = scriptedModel(({ messages }) => {
    const ticket = tickets.find(({ prompt }) => prompt === messages.at(-1)?.content);
    return ticket?.prompt.includes('parcel') ? ticket.answer : followsPrompt({ messages });
  });
  const later = await learn({ examples: false }, { model: knowing, out: first.run, resume: true, steps: 30 });
  expect([textsOf(first), textsOf(later)]).toEqual([RULES, RULES.filter((rule) => !rule.includes('parcel'))]);
  expect(metricsOf(later.run).findLast(({ kind }) => kind === 'train')?.values.writerTokens).toBe(12);
});

it('never lets the writer pass its cap', async () => {
  const writer = scriptedModel(() => `ADD: ${ruleFor('parcel', `team${writer.requests.length}`)}`);
  const generate = async (request) => ({ ...(await writer.generate(request)), usage: { input: 400, output: 100 } });
  const { run } = await learn(
    { examples: false, writerTokens: 1400 },
    { writer: { name: 'paid', generate }, steps: 12 },
  );
  expect(writer.requests).toHaveLength(2);
  expect(metricsOf(run).findLast(({ kind }) => kind === 'train')?.values.writerTokens).toBe(1000);
});

it('takes its rules from a person, and then from the recording', async () => {
  const out = join(temporaryTree(), 'run');
  const onProgress = vi.fn();
  const learning = learn({ examples: false }, { writer: 'manual', steps: 1, out, onProgress });
  const inbox = join(out, 'inbox');
  const name = await vi.waitFor(
    () =>
      readdirSync(inbox)
        .filter((one) => one.endsWith('.prompt.md'))[0]
        .toString(),
    20_000,
  );
  writeFileSync(join(inbox, name.replace('prompt', 'reply')), `ADD: ${ruleFor('invoice')}\nADD: Be brief.`);
  expect(textsOf(await learning)).toEqual([ruleFor('invoice')]);
  expect(onProgress).toHaveBeenCalledWith({
    kind: 'warning',
    message: expect.stringMatching(/refused.*edit 2 has fewer/),
  });
  expect((await learn({ examples: false }, { writer: `replay:${out}`, steps: 1 })).file).toBe((await learning).file);
});

it('is refused a writer that writes no rules, and other methods any', async () => {
  await expect(learn({}, { writer: 'mutator' })).rejects.toThrow('The mutator writes no rules');
  await expect(learn({}, { method: grpo(), writer: 'manual' })).rejects.toThrow('grpo has no writer of rules');
});

it('is trained, resumed, scored, exported and served from the command line', async () => {
  const { url, requests } = await startUpstream(({ body }) =>
    body.model === 'big' ? writesRules(body) : followsPrompt(body),
  );
  const cwd = temporaryTree({ 'a.jsonl': tickets.map((ticket) => JSON.stringify(ticket)).join('\n') });
  const models = `--model openai:small --writer openai:big --base-url ${url}/v1`;
  await cliJson(cwd, `train instructions --data a.jsonl --set corrections=true --steps 1 --out run ${models}`);
  await cliJson(cwd, 'resume run --steps 2');
  expect(new Set(requests.filter(({ body }) => isForWriter(body)).map(({ body }) => body.model))).toEqual(
    new Set(['big']),
  );
  expect((await cliJson(cwd, 'eval --run run')).mean).toBe(1);

  const { path } = await cliJson(cwd, 'export run --as instructions');
  expect(readFileSync(path, 'utf8')).toContain(ruleFor('parcel'));
  const skills = await readSkills((await cliJson(cwd, 'export run --as skills')).path);
  expect(skills).toEqual([{ intent: expect.any(String), lesson: expect.stringContaining(ruleFor('parcel')) }]);
  const plan = await planServing({ run: join(cwd, 'run'), port: 0, host: '127.0.0.1' });
  expect(plan.instructions).toMatchObject({ system: expect.stringContaining(`- ${ruleFor('parcel')}`) });
});
