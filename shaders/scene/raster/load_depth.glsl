// Copies the depth that compute shaders have written into a buffer that the rasteriser can test.

#pragma sampler FLOAT_2D source
#pragma writes_depth

#pragma stage vertex

void main()
{
    gl_Position = vec4(gl_VertexID == 1 ? 3.0 : -1.0, gl_VertexID == 2 ? 3.0 : -1.0, 0.0, 1.0);
}

#pragma stage fragment

void main()
{
    gl_FragDepth = texelFetch(source, ivec2(gl_FragCoord.xy), 0).x;
}
