"""Spares the tests most of the time that Triton's interpreter takes."""

from triton.runtime import interpreter


def patch_the_language_once(patch):
    """The interpreter inspects and patches all of triton.language at each launch, and again at each
    call of a helper. Nothing here compiles a kernel, so the first patch can stay.
    """
    patch_language, patched = interpreter._patch_lang, set()

    def once(function):
        if function.__module__ not in patched:
            patched.add(function.__module__)
            patch_language(function)
        return interpreter._LangPatchScope()

    patch.setattr(interpreter, "_patch_lang", once)
