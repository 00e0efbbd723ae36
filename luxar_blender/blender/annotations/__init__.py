"""Scale bars, text, colour bars, legends and overlays, drawn over the final image.

`scene_annotations` builds `marks` from a scene, `layout` converts those to quads for an image
size, and `quads` draws them. Lengths are fractions of the image, independent of its resolution.
"""
