// Up to 64 rows of activations, times an int8 weight with one scale per channel.
!weight = !sl.scaled<2x32, #sl.format<int8_channel>, scales = #sl.layout<row_major>>

func.func @main(%x: tensor<?x32xf32>, %codes: tensor<2x32xi8> {sl.weight},
                %scales: tensor<2x1xf32> {sl.weight}) -> tensor<?x2xf32>
    attributes {sl.max_m = 64} {
  %w = sl.assemble %codes, %scales : tensor<2x32xi8>, tensor<2x1xf32> -> !weight
  %y = sl.dot %x, %w acc f32 : tensor<?x32xf32>, !weight -> tensor<?x2xf32>
  return %y : tensor<?x2xf32>
}
