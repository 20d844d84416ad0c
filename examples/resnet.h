/* ResNet's residual block as a user's own layer, and ResNet-18, with the tensor names of torchvision and timm. */
#ifndef RESNET_H
#define RESNET_H

#include <tapegrad/nn.h>

/* Two 3×3 convolutions beside a shortcut. */
tg_layer *residual_block(tg_context *ctx, int64_t inputs, int64_t outputs, int64_t stride);

/* Its last layer is "fc", from 512 features to the classes. */
tg_layer *resnet18(tg_context *ctx, int64_t classes);

#endif
