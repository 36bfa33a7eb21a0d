import type { GenerateRequest, Model } from '../../src/core/model.js';

type Answer = string | Pick<Awaited<ReturnType<Model['generate']>>, 'text' | 'toolCalls'>;

/** A model that answers with whatever the function returns, and keeps its requests. */
export function scriptedModel(answer: (request: GenerateRequest) => Answer | Promise<Answer>) {
  const requests: GenerateRequest[] = [];
  const model: Model = {
    name: 'scripted',
    async generate(request) {
      requests.push(request);
      const given = await answer(request);
      return { ...(typeof given === 'string' ? { text: given } : given), stop: 'end', usage: { input: 10, output: 2 } };
    },
  };
  return Object.assign(model, { requests });
}
