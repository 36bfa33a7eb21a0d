import { z } from 'zod';

export const openEnvSettings = z.object({
  url: z.string().optional().describe("The server's address, such as http://localhost:8000"),
  instruction: z.string().optional().describe("The system prompt; by default, the server's description"),
  actions: z
    .enum(['auto', 'tools'])
    .default('auto')
    .describe('auto takes a reply as the action if that is one value, and otherwise offers tools'),
  show: z
    .array(z.string())
    .optional()
    .describe("The observation's fields that the model sees; by default, all but metadata"),
  reward: z.enum(['sum', 'last']).default('sum').describe("An episode's reward, from those of its steps"),
  reset: z.record(z.string(), z.unknown()).default({}).describe('Arguments of each reset besides the seed, as JSON'),
  maxTurns: z.int().min(1).default(20).describe('Replies in an episode'),
  trainSeeds: z.int().min(0).default(200).describe('Training tasks, each a seed'),
  validationSeeds: z.int().min(0).default(16).describe('Validation tasks'),
  testSeeds: z.int().min(1).default(50).describe('Test tasks'),
});

export type OpenEnvSettings = z.output<typeof openEnvSettings>;
