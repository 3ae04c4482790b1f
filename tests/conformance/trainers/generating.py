"""Samples from a Llama, again and again. A step is one call of the model."""

import course
import transformers


def main():
    course.begin()
    model = course.llama().eval()
    log = course.Log(model)

    def note(ids, scores):
        log.add(model.get_parameter(log.weight), ids=ids, scores=scores)
        return scores

    while not log.is_over:
        processors = transformers.LogitsProcessorList([note])
        model.generate(
            course.batch(), max_new_tokens=5, do_sample=True, logits_processor=processors
        )


if __name__ == "__main__":
    main()
