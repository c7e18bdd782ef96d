!x = !sl.scaled<?x32, #sl.format<mxfp8>, scales = #sl.layout<row_major>>
!w = !sl.scaled<4x32, #sl.format<mxfp8>, scales = #sl.layout<row_major>>

func.func @main(%xc: tensor<?x32xf8E4M3FN>, %xs: tensor<?x1xf8E8M0FNU>,
                %wc: tensor<4x32xf8E4M3FN> {sl.weight}, %ws: tensor<4x1xf8E8M0FNU> {sl.weight})
    -> tensor<?x4xf32> attributes {sl.max_m = 200} {
  %x = sl.assemble %xc, %xs : tensor<?x32xf8E4M3FN>, tensor<?x1xf8E8M0FNU> -> !x
  %w = sl.assemble %wc, %ws : tensor<4x32xf8E4M3FN>, tensor<4x1xf8E8M0FNU> -> !w
  %y = sl.dot %x, %w acc f32 : !x, !w -> tensor<?x4xf32>
  return %y : tensor<?x4xf32>
}
