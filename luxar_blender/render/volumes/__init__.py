"""Ray marching of volumes, from bricks that stream through an atlas."""
