import { z } from 'zod';

export const sandboxSettings = z.object({
  programMegabytes: z.int().min(16).max(2048).default(64).describe("A program's memory, its interpreter's included"),
  programOperations: z.int().min(10_000).default(10_000_000).describe('Loop turns, branches and calls in one episode'),
  resultCharacters: z.int().min(1).default(100_000).describe('Longest result of one call, as JSON'),
  programSeconds: z.number().positive().max(86_400).default(30).describe("The watchdog's limit on one episode"),
  workers: z.int().min(1).max(256).optional().describe('Threads that run programs; by default, one a core'),
});

export type SandboxSettings = z.output<typeof sandboxSettings>;
