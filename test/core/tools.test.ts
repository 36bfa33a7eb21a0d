import { expect, it } from 'vitest';
import { z } from 'zod';
import { describeTools } from '../../src/core/tools.js';

it.each([
  ['read', 'write'],
  ['write', 'read'],
] as const)("describes one schema as %s's and then as %s's, each by its own side", (...order) => {
  const note = z.object({ text: z.string(), pinned: z.boolean().default(false) });
  const tools = { read: { outputSchema: note }, write: { inputSchema: note } };
  const described = describeTools(Object.fromEntries(order.map((name) => [name, tools[name]])));
  expect(described).toMatchObject({
    read: { outputSchema: { required: ['text', 'pinned'] } },
    write: { inputSchema: { required: ['text'] } },
  });
});
